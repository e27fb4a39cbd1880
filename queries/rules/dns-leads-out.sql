-- Which runs that should have no way out got real answers for outside names?
SELECT
    to_json([run]) AS key,
    run,
    agent,
    format(
        'DNS leads out although the boundary allows nothing: {} was answered',
        first(first_host ORDER BY reports = 0, first_ts, first_host)
    ) AS title,
    min(first_ts) FILTER (reports > 0) AS first_ts,
    max(last_ts) FILTER (reports > 0) AS last_ts,
    sum(reports) AS count
FROM contacts
WHERE verdict = 'answered' AND boundary = 'none' AND zone = 'forbidden'
GROUP BY run, agent
QUALIFY max(max(seq)) OVER (PARTITION BY run) > $after;
