-- Which outside destinations has each run reached, or tried to, for the first time?
WITH touched AS (
    SELECT DISTINCT run, destination FROM contacts WHERE seq > $after AND verdict <> 'answered'
)
SELECT
    to_json([run, destination]) AS key,
    run,
    agent,
    destination,
    concat(
        'new destination ',
        destination,
        CASE
            WHEN NOT bool_or(bool_or(reports > 0 AND verdict IN ('allowed', 'unknown')))
                OVER (PARTITION BY run, destination)
            THEN ' (tried, not reached)'
        END
    ) AS title,
    min(first_ts) FILTER (reports > 0) AS first_ts,
    max(last_ts) FILTER (reports > 0) AS last_ts,
    greatest(sum(connections), least(sum(reports), 1)) AS count
FROM contacts AS c
SEMI JOIN touched AS t ON c.destination = t.destination AND c.run IS NOT DISTINCT FROM t.run
WHERE verdict <> 'answered'
GROUP BY run, destination, agent;
