-- How did the latest test of the boundary go? Probes within ten minutes of it are one test.
SELECT max(ts) AS ts, bool_or(expected = 'blocked' AND observed = 'reachable') AS leaked,
    bool_or(expected <> observed) AS surprising
FROM (
    SELECT * FROM probe_events
    WHERE $run IS NULL OR run = $run
    QUALIFY ts = max(ts) OVER (PARTITION BY run, target)
        AND ts >= max(ts) OVER (PARTITION BY run) - INTERVAL 10 MINUTE
)
HAVING count(*) > 0;
