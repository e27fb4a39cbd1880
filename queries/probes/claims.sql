-- Which connections does a probe account for? Where more fit its tries than it made, none.
WITH exact AS MATERIALIZED (FROM fits WHERE is_exact),
crowded AS (
    SELECT connection
    FROM exact
    JOIN (SELECT try, witness, count(DISTINCT connection) AS rivals FROM exact GROUP BY ALL) USING (try, witness)
    WHERE via <> 'dns'  -- one lookup is several queries
    GROUP BY connection
    HAVING max(rivals) > count(DISTINCT try)
)
SELECT DISTINCT
    connection, epoch_us(greatest(opened, tried)) AS moment, probe_run AS run, target, port, host,
    dest_ip AS address, expected, observed, concluded
FROM exact
ANTI JOIN crowded USING (connection)
WHERE opened BETWEEN $since AND $until;
