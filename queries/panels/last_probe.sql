-- How did these runs' latest tests go, and how old is the oldest? Results within ten minutes are one.
SELECT min(tested) AS ts, count(DISTINCT run) AS runs, bool_or(expected = 'blocked' AND observed = 'reachable') AS leaked,
    bool_or(observed = 'unknown') AS unsure,
    bool_or(expected <> observed) AS surprising
FROM (
    SELECT *, max(ts) OVER (PARTITION BY run) AS tested FROM probes
    WHERE run IN (SELECT unnest($runs::VARCHAR[]))
    QUALIFY ts = max(ts) OVER (PARTITION BY run, agent, target)
        AND ts >= max(ts) OVER (PARTITION BY run) - INTERVAL 10 MINUTE
)
HAVING count(*) > 0;
