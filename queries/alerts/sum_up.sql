-- What do the sightings of the touched problems add up to? An alert that has none counts zero.
WITH own_folds AS MATERIALIZED (SELECT key, flood FROM folds WHERE rule = $rule),
wanted AS MATERIALIZED (
    SELECT coalesce(flood, key) AS alert FROM touched LEFT JOIN own_folds USING (key)
    UNION
    SELECT coalesce(flood, key) FROM moved
    UNION
    SELECT former FROM moved WHERE former IS NOT NULL
    UNION
    SELECT key FROM alert_states
    WHERE rule = $rule AND ($everything OR key IN (SELECT key FROM moved))
),
summed AS (
    SELECT
        coalesce(flood, key) AS alert,
        min({
            'rank': severity_rank(severity), 'detected_ts': detected_ts, 'first_ts': first_ts,
            'agent': agent, 'run': run, 'destination': destination, 'title': title,
            'severity': severity, 'expected': expected
        }) AS lead,
        max((-severity_rank(severity), last_ts, detail)) FILTER (detail IS NOT NULL)[3] AS detail,
        count(DISTINCT key) AS problems,
        count(DISTINCT (run, agent)) FILTER (agent IS NOT NULL) AS agents,
        count(DISTINCT destination) AS destinations,
        min(first_ts) AS first_ts,
        max(last_ts) AS last_ts,
        sum(count)::BIGINT AS count
    FROM sightings
    LEFT JOIN own_folds USING (key)
    WHERE rule = $rule AND coalesce(flood, key) IN (FROM wanted)
    GROUP BY ALL
)
SELECT
    alert AS key,
    lead.severity AS severity,
    lead.run AS run,
    lead.agent AS agent,
    lead.destination AS destination,
    concat(
        CASE WHEN lead.expected IS NOT NULL THEN 'expected: ' END,
        CASE
            WHEN problems > 1 THEN concat(
                format('{:,} more of this kind', problems),
                CASE WHEN agents > 1 THEN format(', by {:,} agents', agents) END,
                CASE WHEN destinations > 1 THEN format(', at {:,} destinations', destinations) END,
                '; the first: ', lead.title
            )
            WHEN agents > 1 AND starts_with(lead.title, 'agent ' || lead.agent || ' ') THEN format(
                'agent {} and {:,} more{}', lead.agent, agents - 1, lead.title[len(lead.agent) + 7:]
            )
            ELSE lead.title
        END
    ) AS title,
    nullif(concat_ws('; ', 'expected because ' || lead.expected, detail), '') AS detail,
    first_ts,
    lead.detected_ts AS detected_ts,
    last_ts,
    coalesce(count, 0) AS count,
    CASE WHEN count IS NULL AND alert IN (SELECT key FROM own_folds) THEN 'merged' END AS resolution
FROM wanted
LEFT JOIN summed USING (alert)
ORDER BY first_ts, alert;
