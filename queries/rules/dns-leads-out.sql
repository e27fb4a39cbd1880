-- Which runs that should have no way out got real answers for outside names?
WITH answers AS (
    FROM contacts WHERE verdict = 'answered' AND boundary = 'none' AND zone = 'forbidden'
)
SELECT
    to_json([run]) AS key,
    'warning' AS severity,
    run,
    first(agent ORDER BY reports = 0, first_ts, agent) AS agent,
    NULL AS destination,
    format(
        'DNS leads out although the boundary allows nothing: {} was answered',
        first(first_host ORDER BY reports = 0, first_ts, first_host)
    ) AS title,
    NULL AS detail,
    min(first_ts) FILTER (reports > 0) AS first_ts,
    min(first_ts) FILTER (reports > 0) AS detected_ts,
    max(last_ts) FILTER (reports > 0) AS last_ts,
    sum(reports) AS count
FROM answers
GROUP BY run
HAVING max(seq) > $after;
