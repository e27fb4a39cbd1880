-- Over which stretches did each run's reports keep coming? The rollups leave out traffic that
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
            OVER (PARTITION BY run, kind, current ORDER BY minute) AS stretch
    FROM stepped
)
SELECT
    run,
    kind,
    current,
    make_timestamptz(min(minute) * 60000000) AS since,
    make_timestamptz((max(minute) + 1) * 60000000) AS until
FROM numbered
GROUP BY run, kind, current, stretch
ORDER BY since, run, kind;
