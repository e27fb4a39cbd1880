-- Which of these handled alerts now hold more than was handled, and what is the chief news in each?
WITH held AS MATERIALIZED (
    FROM holdings(coalesce($among::BIGINT[], (SELECT list(DISTINCT alert) FROM cover)))
    WHERE alert IN (SELECT alert FROM cover)
),
places AS (
    SELECT alert, destination, sum(bytes) AS bytes, bool_or(wrote) AS wrote
    FROM held WHERE destination IS NOT NULL GROUP BY ALL
),
covered AS (SELECT alert, destination, sum(bytes) AS bytes, bool_or(wrote) AS wrote FROM cover GROUP BY ALL),
news (alert, rank, news, subject, bytes) AS (
    SELECT alert, 1, 'agent', coalesce(agent, 'of the run ' || run), NULL
    FROM (SELECT alert, run, agent FROM held EXCEPT SELECT alert, run, agent FROM cover)
    WHERE agent IS NOT NULL OR run IS NOT NULL
    UNION ALL
    SELECT alert, 2, 'destination', destination, NULL FROM places ANTI JOIN covered USING (alert, destination)
    UNION ALL
    SELECT alert, 5, 'destination', coalesce(host, 'another name under ' || destination), NULL
    FROM (SELECT alert, destination, host FROM held EXCEPT SELECT alert, destination, host FROM cover)
    WHERE destination IS NOT NULL
    UNION ALL
    SELECT alert, if(first_write, 3, 4), if(first_write, 'write', 'bytes'), destination, bytes
    FROM (
        SELECT places.*, places.wrote AND NOT covered.wrote AS first_write,
            -- Ten times nothing is nothing, so a kilobyte stands in for it.
            places.bytes >= 10 * coalesce(nullif(covered.bytes, 0), 1000) AS tenfold
        FROM places JOIN covered USING (alert, destination)
    )
    WHERE first_write OR tenfold
)
SELECT DISTINCT ON (alert) alert, news, subject, bytes
FROM news
JOIN alert_states ON id = alert
-- What is expected, and was resolved as such, stays closed.
WHERE NOT (severity = 'info' AND resolution IS NOT DISTINCT FROM 'expected')
ORDER BY alert, rank, subject;
