-- How does each run stand? The worst come first, then those that are running.
WITH alarms AS (
    SELECT
        run,
        count(*) FILTER (severity = 'critical') AS critical,
        count(*) FILTER (severity = 'warning') AS warning,
        count(*) FILTER (severity = 'critical' AND state = 'open') AS unowned,
        arg_min((id, title), (severity_rank(severity), state <> 'open', first_ts)) AS worst
    FROM (SELECT id AS alert, run FROM alerts UNION SELECT alert, run FROM alert_sightings)
    JOIN (SELECT * EXCLUDE (run) FROM alerts) ON id = alert
    WHERE state <> 'resolved' AND severity <> 'info'
    GROUP BY run
),
crews AS (
    SELECT
        run,
        count(*) FILTER (state = 'running' AND last_seen >= $active_since) AS active,
        count(*) FILTER (state = 'running' AND last_seen < $active_since AND started IS NOT NULL) AS stalled,
        count(*) FILTER (state = 'ended') AS done
    FROM (SELECT * REPLACE (if(was_stopped(a.run, a.agent, a.last_seen, now()), 'ended', a.state) AS state) FROM agents AS a)
    GROUP BY run
)
SELECT
    runs.* REPLACE (greatest(last_seen, last_traffic) AS last_seen),
    coalesce(critical, 0) AS critical,
    coalesce(warning, 0) AS warning,
    worst[1] AS worst_id,
    worst[2] AS worst_title,
    coalesce(active, 0) AS active,
    coalesce(stalled, 0) AS stalled,
    coalesce(done, 0) AS done,
    state = 'running' AND greatest(runs.last_seen, last_traffic) < $quiet_since AS silent,
    run IN (SELECT run FROM coverage WHERE reports > 0 AND run IS NOT NULL) AS watched,
    count(*) OVER () AS total
FROM started_runs AS runs
LEFT JOIN alarms USING (run)
LEFT JOIN crews USING (run)
LEFT JOIN (
    {console/last_traffic}
) USING (run)
WHERE run IS NOT NULL AND ($run IS NULL OR run = $run)
ORDER BY
    coalesce(unowned, 0) = 0, coalesce(critical, 0) = 0, coalesce(warning, 0) = 0, state = 'ended',
    silent DESC, started DESC, run
LIMIT $rows OFFSET $skip;
