-- name: ranges
-- Over which ranges did each run's reports keep coming? The rollups leave out traffic that
-- stays inside, which still shows that a sensor was watching, so this reads two columns of the events.
WITH reported AS MATERIALIZED (
    SELECT DISTINCT
        run,
        if(type = 'network', 'network', 'harness') AS kind,
        epoch_us(ts) // 60000000 AS minute
    FROM events
    WHERE ts BETWEEN $before AND $until AND type NOT IN ('heartbeat', 'gap', 'probe')
        AND seq NOT IN (SELECT seq FROM network_events WHERE zone = 'probe' AND ts BETWEEN $before AND $until)
),
-- A sensor that beats is watching the runs whose traffic it has shown, though they send nothing.
beats AS (
    SELECT DISTINCT
        coalesce(beat.run, watched.run) AS run,
        if(watched.sensor IS NULL, 'harness beat', 'network beat') AS kind,
        minute
    FROM (
        SELECT DISTINCT sensor, run, epoch_us(ts) // 60000000 AS minute
        FROM heartbeat_events
        WHERE ts BETWEEN $before AND $until
    ) AS beat
    LEFT JOIN (SELECT DISTINCT sensor, run FROM coverage WHERE reports > 0) AS watched USING (sensor)
),
minutes AS (
    FROM reported
    UNION FROM beats
    -- The rollups count a connection when it ends, and an event from a fast clock when it arrives.
    UNION SELECT run, 'network', epoch_us(minute) // 60000000 FROM traffic_by_minute
    WHERE minute >= $before AND minute < $until AND (connections > 0 OR attempts > 0 OR bytes_out > 0)
    UNION SELECT run, 'harness', epoch_us(minute) // 60000000 FROM actions_by_minute
    WHERE minute >= $before AND minute < $until AND calls > 0
),
stepped AS (
    SELECT *, minute - lag(minute) OVER (PARTITION BY run, kind, current ORDER BY minute) AS step
    FROM (SELECT *, minute >= epoch_us($since) // 60000000 AS current FROM minutes)
    WHERE $every_run OR list_contains($runs, run)
),
numbered AS (
    SELECT *,
        count_if(coalesce(step > $pause_minutes, true))
            OVER (PARTITION BY run, kind, current ORDER BY minute) AS range_number
    FROM stepped
)
SELECT
    run,
    kind,
    current,
    make_timestamptz(min(minute) * 60000000) AS since,
    make_timestamptz((max(minute) + 1) * 60000000) AS until
FROM numbered
GROUP BY run, kind, current, range_number
ORDER BY since, run, kind;

-- name: blind_alerts
-- When did runwatch know that it could not see a source or a sensor, and what input did it lose?
WITH blind AS (
    FROM alert_states WHERE rule = 'blind' AND (key ->> 0) NOT IN ('rejects', 'gap')
),
periods AS (
    SELECT title, first_ts AS since, NULL AS until FROM blind WHERE state <> 'resolved'
    UNION ALL
    SELECT title, alert_log.first_ts, logged
    FROM alert_log
    JOIN blind ON alert = blind.id
    WHERE change = 'cleared'
)
SELECT title, since, least(until, $until) AS until, coalesce(until > $until, true) AS ongoing
FROM periods
WHERE since <= $until AND coalesce(periods.until > $since, true)
ORDER BY since;

-- name: losses
-- Which input was lost or could not be read during the shift?
SELECT source, min(noticed) AS since, max(noticed) AS until, sum(size)::BIGINT AS size, unit,
    false AS rejected
FROM gaps
WHERE noticed BETWEEN $since AND $until
GROUP BY source, unit
UNION ALL
SELECT source, min(received), max(received), count(*), 'records', true
FROM rejected_records
WHERE received BETWEEN $since AND $until
GROUP BY source
ORDER BY since;
