-- Which ends of a run came while another harness had it open, and was that one still at work?
WITH starts AS (
    -- `until` spares the comparison of each start with the ends of all later tasks.
    SELECT run, seq, ts, sensor, harness_id, min(ts) FILTER (state = 'end') OVER later AS until
    FROM run_events
    WINDOW later AS (
        PARTITION BY run, coalesce(harness_id, sensor) ORDER BY ts DESC, state ROWS UNBOUNDED PRECEDING
    )
    QUALIFY state = 'start'
),
pairs AS (
    SELECT
        s.run, s.seq AS start_seq, s.ts AS started, s.sensor,
        e.seq AS end_seq, e.ts AS ended, least(e.ts, e.received) AS heard,
        coalesce(s.harness_id = e.harness_id, s.sensor = e.sensor) AS is_own,
        -- A relaunch may take over a sensor's name, but runwatch-client names one for each process.
        s.sensor <> e.sensor OR s.sensor LIKE 'client-%' AS has_own_sensor,
        max(s.ts) FILTER (is_own) OVER (PARTITION BY e.seq) AS ender_started
    FROM starts AS s
    JOIN run_events AS e ON s.run = e.run AND e.ts BETWEEN s.ts AND coalesce(s.until, 'infinity')
    WHERE e.state = 'end'
),
shares AS (
    -- An end from a sender that never started the run, such as an operator, is everyone's.
    SELECT *, min(ended) FILTER (is_own OR ender_started IS NULL) OVER (PARTITION BY start_seq) AS own_end
    FROM pairs
)
SELECT
    end_seq,
    run,
    -- A harness with no end of its own is either at work, or was killed and perhaps relaunched.
    bool_or(CASE
        WHEN own_end IS NOT NULL THEN true
        WHEN has_own_sensor AND beat_interval_s IS NOT NULL
            THEN NOT signed_off AND epoch(heard) - epoch(last_beat) < 2 * beat_interval_s
        ELSE started >= ender_started OR acted > ended + INTERVAL 5 SECOND
    END) IS TRUE AS is_early,
    coalesce(list(DISTINCT sensor) FILTER (has_own_sensor), []) AS sensors
FROM shares
LEFT JOIN sensors USING (sensor)
LEFT JOIN (SELECT run, max(last_ts) AS acted FROM activity WHERE agent IS NOT NULL GROUP BY run) USING (run)
WHERE coalesce(own_end > ended, true)
GROUP BY end_seq, run;
