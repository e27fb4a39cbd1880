-- Which connections that the news bears on does a probe lay claim to?
WITH exact AS MATERIALIZED (FROM fits WHERE is_exact),
stirred AS (
    SELECT try FROM exact
    WHERE probe > $after OR connection IN (SELECT connection FROM noticed)
    UNION
    SELECT try FROM exact JOIN actors USING (run, agent) WHERE tried >= actors.since
    UNION
    SELECT try FROM exact WHERE tried >= (SELECT min(since) FROM actors WHERE exact.agent IS NULL OR actors.agent IS NULL)
),
-- Where more connections fit a probe's tries than it made, none is taken for its own.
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
    dest_ip AS address, expected, observed, concluded,
    connection IN (FROM crowded) AS is_crowded
FROM exact
WHERE connection IN (SELECT connection FROM exact SEMI JOIN stirred USING (try));
