-- name: last_seq
-- What is the last sequence number in use?
SELECT coalesce(max(seq), 0) FROM changes;

-- name: policy
-- Which boundaries were last in force?
SELECT boundaries FROM policies ORDER BY rowid DESC LIMIT 1;

-- name: positions
-- How far has a source been read?
SELECT stream, position FROM positions WHERE source = $source;

-- name: traffic_extent
-- What does the writer need to know of stored traffic to skip look-ups that can find nothing?
SELECT
    (SELECT epoch_us(max(opened)) FROM network_events),
    coalesce(list(DISTINCT witness_of(sensor, format, vantage)) FILTER (kind <> 'dns'), []),
    EXISTS (FROM dns_answers)
FROM (SELECT DISTINCT sensor, format, vantage, kind FROM network_events);

-- name: agent_events
-- Which addresses and labels did each agent have, and when?
SELECT epoch_us(ts) AS ts, run, agent, state, ips, labels FROM agent_events ORDER BY ts;

-- name: run_events
-- When did each run start and end?
SELECT epoch_us(ts) AS ts, run, state FROM run_marks;

-- name: run_starts
-- When was each run first named?
SELECT run, epoch_us(min(first_ts)) FROM activity GROUP BY run;

-- name: harness_run
-- Under which name was the run with one of these harness ids first stored?
SELECT run FROM run_events WHERE list_contains($ids, harness_id) ORDER BY seq LIMIT 1;

-- name: first_holders
-- Under which run and agent is each of these ids stored, around the time of its copy?
SELECT id, epoch_us(ts) AS ts, run, agent
FROM {table}
WHERE ts BETWEEN $since AND $until AND id IN (SELECT id FROM offered)
ORDER BY seq;

-- name: reusable
-- How many bytes of the file are unused, and will be written over before it grows?
SELECT free_blocks * block_size FROM pragma_database_size() WHERE database_name = current_database();

-- name: seen_canaries
-- Which canaries do stored events hold?
SELECT token FROM seen_canaries;

-- name: shared_ends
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
        e.seq AS end_seq, e.ts AS ended, least(e.ts, e.received) AS end_seen,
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
            THEN NOT signed_off AND epoch(end_seen) - epoch(last_beat) < 2 * beat_interval_s
        ELSE started >= ender_started OR acted > ended + INTERVAL 5 SECOND
    END) IS TRUE AS is_early,
    coalesce(list(DISTINCT sensor) FILTER (has_own_sensor), []) AS sensors
FROM shares
LEFT JOIN sensors USING (sensor)
LEFT JOIN (SELECT run, max(last_ts) AS acted FROM activity WHERE agent IS NOT NULL GROUP BY run) USING (run)
WHERE coalesce(own_end > ended, true)
GROUP BY end_seq, run;
