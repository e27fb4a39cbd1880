-- name: run_cards
-- How does each run stand? The worst come first, then those that are running.
WITH alert_counts AS (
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
agent_counts AS (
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
LEFT JOIN alert_counts USING (run)
LEFT JOIN agent_counts USING (run)
LEFT JOIN (
    {console/last_traffic}
) USING (run)
WHERE run IS NOT NULL AND ($run IS NULL OR run = $run)
ORDER BY
    coalesce(unowned, 0) = 0, coalesce(critical, 0) = 0, coalesce(warning, 0) = 0, state = 'ended',
    silent DESC, started DESC, run
LIMIT $rows OFFSET $skip;

-- name: run_trends
-- What did each of these runs send and do, in equal steps of its own part of the chosen time?
WITH lives AS (
    SELECT
        run,
        epoch_us(greatest($since, first_seen)) // 60000000 AS first,
        epoch_us(least($until, if(state = 'ended', last_seen, $now))) // 60000000 AS last,
        (last - first) // $points + 1 AS step
    FROM started_runs
    WHERE run IN (SELECT unnest($runs::VARCHAR[]))
)
SELECT
    run,
    (epoch_us(minute) // 60000000 - first) // step AS point,
    any_value((last - first) // step + 1) AS points,
    sum(bytes_out) AS bytes_out,
    sum(connections + (bytes_out > 0)::INTEGER) FILTER (zone = 'forbidden') AS forbidden,
    sum(sized) AS sized,
    sum(connections) AS connections,
    sum(calls) AS calls
FROM (
    SELECT minute, run, zone, bytes_out, sized, connections FROM traffic_by_minute
    UNION ALL BY NAME
    SELECT minute, run, calls FROM actions_by_minute
)
JOIN lives USING (run)
WHERE minute >= minute_of($since) AND epoch_us(minute) // 60000000 BETWEEN first AND last
GROUP BY run, point;

-- name: last_traffic
-- When did each run last have traffic?
SELECT run, max(last_ts) AS last_traffic FROM contacts WHERE reports > 0 GROUP BY run
