-- name: risk_scores
-- How risky is each agent, from 0 to 100? It counts unresolved alerts, their order and the model's verdict.
WITH sighted AS MATERIALIZED (
    SELECT s.alert, s.rule, s.severity, s.run, s.agent, s.destination, s.title, s.first_ts, s.bytes
    FROM alert_sightings AS s
    WHERE s.severity <> 'info' AND s.agent IS NOT NULL
        AND s.alert IN (SELECT id FROM alert_states WHERE state <> 'resolved' AND severity <> 'info')
),
by_rules AS (
    SELECT
        run, agent,
        bool_or(severity = 'critical') AS is_critical,
        count(DISTINCT rule) AS rules,
        max(bytes) AS bytes,
        arg_min(rule, (severity_rank(severity), -coalesce(bytes, 0), rule = 'finding', first_ts, rule)) AS rule,
        arg_min(alert, (severity_rank(severity), -coalesce(bytes, 0), rule = 'finding', first_ts, rule)) AS alert,
        min(first_ts) FILTER (severity = 'critical') AS succeeded,
        min(first_ts) FILTER (severity = 'warning') AS warned
    FROM sighted
    GROUP BY ALL
),
refusals AS (
    SELECT run, agent, min(first_ts) AS refused
    FROM contacts
    WHERE verdict IN ('denied', 'failed') AND zone = 'forbidden' AND agent IN (SELECT agent FROM by_rules)
    GROUP BY ALL
),
-- A calm verdict soon after a high one does not replace it.
by_model AS (
    SELECT run, agent, max(score) AS model_score, arg_max(reason, score) AS model_reason
    FROM reviews
    WHERE score IS NOT NULL AND agent IS NOT NULL AND reviewed > $now - INTERVAL 1 HOUR
    GROUP BY ALL
),
facts AS (
    SELECT *, coalesce(least(refused, warned) < succeeded, false) AS persisted
    FROM by_rules
    LEFT JOIN refusals USING (run, agent)
    FULL JOIN by_model USING (run, agent)
)
SELECT
    run, agent, alert, rule, rules, bytes, is_critical, persisted, model_score, model_reason,
    least(100, round(
        CASE WHEN is_critical THEN 60 WHEN rules > 0 THEN 20 ELSE 0 END
        + least(9, 3 * (coalesce(rules, 1) - 1))
        -- Four points for each tenfold of bytes beyond a kilobyte.
        + least(20, 4 * log10(greatest(coalesce(bytes, 0), 1000) / 1000))
        + if(persisted, 8, 0)
        -- A model alone never outranks harm that a rule has seen.
        + coalesce(model_score, 0) * if(is_critical, 0.1, 0.3)
    ))::INTEGER AS risk
FROM facts
WHERE rules > 0 OR model_score > 40

-- name: riskiest
-- Which agents should an operator look at first?
SELECT *, count(*) OVER () AS total
FROM ({panels/risk_scores})
WHERE $run IS NULL OR run = $run
ORDER BY risk DESC, run, agent
LIMIT $rows;
