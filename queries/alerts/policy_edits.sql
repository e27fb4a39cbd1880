-- name: any_older_critical
-- Has the policy ever been replaced, while this rule has an unresolved critical? It is quick to ask.
SELECT 1 FROM alert_states
WHERE rule = $rule AND severity = 'critical' AND state <> 'resolved' AND (SELECT count(*) FROM policies) > 1
LIMIT 1;

-- name: under_older_policy
-- Which critical sightings are in unresolved alerts that were raised under other boundaries?
SELECT digest, s.key, s.agent, s.first_ts, s.severity, s.run, s.host, s.destination, boundaries
FROM sightings AS s
LEFT JOIN folds USING (rule, key)
JOIN alert_states AS a ON a.rule = s.rule AND a.key = coalesce(flood, s.key)
JOIN ({alerts/policies_at_raising}) ON alert = a.id
WHERE s.rule = $rule AND s.severity = 'critical' AND a.state <> 'resolved'
    AND boundaries <> (SELECT boundaries FROM policies ORDER BY rowid DESC LIMIT 1);

-- name: policies_at_raising
-- Which boundaries were in force when each alert was last opened or raised?
SELECT alert, boundaries
FROM (
    SELECT alert, max(logged) AS raised FROM alert_log
    WHERE change IN ('opened', 'raised', 'reopened')
    GROUP BY alert
)
ASOF JOIN policies ON raised >= applied

-- name: policy_of
-- Under which boundaries was this alert raised?
SELECT boundaries FROM ({alerts/policies_at_raising}) WHERE alert = $id;
