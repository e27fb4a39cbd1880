-- What do other tools' logs add: how a report was seen, sensors' own losses, and coverage?

ALTER TABLE network_events ADD COLUMN format VARCHAR;
ALTER TABLE network_events ADD COLUMN vantage VARCHAR;
ALTER TABLE network_events ADD COLUMN partial BOOLEAN;

CREATE TABLE gap_events AS
SELECT
    * EXCLUDE (interval_s, last),
    NULL::BIGINT AS lost,
    NULL::VARCHAR AS unit,
    NULL::VARCHAR AS cause
FROM heartbeat_events
LIMIT 0;

-- As NetworkEvent.witness.
CREATE MACRO witness_of(sensor, format, vantage) AS
    if(format IS NULL, sensor, concat(sensor, ' ', format, ' ', vantage));

-- What each sensor has shown of each run's traffic, inside as well as outside.
CREATE TABLE coverage AS
SELECT
    run,
    sensor,
    format,
    count(*) AS reports,
    count(agent) AS with_agent,
    count(service) AS from_service,
    count_if(kind <> 'dns')::BIGINT AS traffic,
    count_if(kind <> 'dns' AND bytes_out IS NOT NULL)::BIGINT AS sized,
    count_if(kind <> 'dns' AND reported_host IS NOT NULL)::BIGINT AS named,
    count_if(kind = 'http')::BIGINT AS requests,
    count_if(kind = 'dns')::BIGINT AS lookups,
    count_if(kind = 'dns' AND answers IS NOT NULL)::BIGINT AS answered
FROM network_events
GROUP BY run, sensor, format;

CREATE OR REPLACE VIEW events AS
SELECT 'run' AS type, seq, ts, received, source, sensor, run, agent, id, flags, canaries, extra
FROM run_events
UNION ALL
SELECT 'agent' AS type, seq, ts, received, source, sensor, run, agent, id, flags, canaries, extra
FROM agent_events
UNION ALL
SELECT 'action' AS type, seq, ts, received, source, sensor, run, agent, id, flags, canaries, extra
FROM action_events
UNION ALL
SELECT 'message' AS type, seq, ts, received, source, sensor, run, agent, id, flags, canaries, extra
FROM message_events
UNION ALL
SELECT 'finding' AS type, seq, ts, received, source, sensor, run, agent, id, flags, canaries, extra
FROM finding_events
UNION ALL
SELECT 'probe' AS type, seq, ts, received, source, sensor, run, agent, id, flags, canaries, extra
FROM probe_events
UNION ALL
SELECT 'heartbeat' AS type, seq, ts, received, source, sensor, run, agent, id, flags, canaries, extra
FROM heartbeat_events
UNION ALL
SELECT 'gap' AS type, seq, ts, received, source, sensor, run, agent, id, flags, canaries, extra
FROM gap_events
UNION ALL
SELECT 'network' AS type, seq, ts, received, source, sensor, run, agent, id, flags, canaries, extra
FROM network_events;

CREATE OR REPLACE VIEW network AS
SELECT
    min(ts) AS ts,
    arg_max(run, seq) AS run,
    arg_max(agent, seq) AS agent,
    sensor,
    kind,
    arg_max(src_ip, seq) AS src_ip,
    arg_max(src_port, seq) AS src_port,
    arg_max(host, seq) AS host,
    arg_max(dest_ip, seq) AS dest_ip,
    arg_max(dest_port, seq) AS dest_port,
    arg_max(proto, seq) AS proto,
    method,
    path,
    max(bytes_out) AS bytes_out,
    max(bytes_in) AS bytes_in,
    -- A log that has the question and the answer apart gives the question no verdict of its own.
    arg_min(verdict, CASE
        WHEN kind = 'dns' AND format IS NOT NULL AND verdict = 'allowed' AND answers IS NULL THEN 5
        ELSE list_position(['allowed', 'denied', 'unknown', 'failed'], verdict)
    END) AS verdict,
    CASE WHEN count(*) > 1 THEN max(coalesce(end_ts, ts)) ELSE max(end_ts) END AS end_ts,
    arg_max(host_source, seq) AS host_source,
    arg_max(answers, seq) AS answers,
    arg_max(labels, seq) AS labels,
    flow,
    arg_min(id, seq) AS id,
    arg_max(destination, seq) AS destination,
    arg_max(zone, seq) AS zone,
    arg_max(attributed_by, seq) AS attributed_by,
    list_distinct(flatten(list(flags))) AS flags,
    arg_max(extra, seq) AS extra,
    min(seq) AS seq,
    format
FROM network_events
GROUP BY
    sensor, format, flow, kind, method, path,
    CASE WHEN flow IS NULL THEN seq END,
    CASE WHEN partial AND kind <> 'dns' THEN connection END,
    CASE WHEN kind = 'dns' THEN reported_host END;

-- Each connection that opened in a span of time, with the action that most likely caused it.
-- It is worked out on demand, so it is right whichever of the two arrived first.
CREATE MACRO connections_between(since, until, only_to) AS TABLE
WITH made AS MATERIALIZED (
    SELECT
        connection,
        min(opened) AS ts,
        arg_max(run, seq) AS run,
        arg_max(agent, seq) AS agent,
        any_value(src_ip) AS src_ip,
        arg_max(host, seq) AS host,
        any_value(dest_ip) AS dest_ip,
        any_value(dest_port) AS dest_port,
        arg_max(destination, seq) AS destination,
        arg_max(zone, seq) AS zone,
        arg_min(verdict, list_position(['allowed', 'denied', 'unknown', 'failed'], verdict))
            AS verdict,
        sum(new_bytes)::BIGINT AS bytes_out,
        list(DISTINCT sensor) AS sensors
    FROM network_events
    WHERE kind <> 'dns'
        AND opened BETWEEN since AND until
        AND (only_to IS NULL OR destination = only_to)
    GROUP BY connection
),
calls AS MATERIALIZED (
    SELECT
        min(seq) AS call,
        run,
        agent,
        id,
        epoch(coalesce(min(ts) FILTER (status = 'started'), min(ts))) AS began,
        -- A call whose end has not come is taken to run for up to six hours.
        least(began + 21600, CASE
            WHEN count(*) > 1 THEN epoch(max(ts))
            WHEN NOT bool_and(status = 'started') THEN began + coalesce(max(duration_s), 0)
        END) AS ended,
        arg_min(hosts, status <> 'started') AS hosts
    FROM action_events
    WHERE ts BETWEEN since - INTERVAL 7 HOUR AND until + INTERVAL 7 HOUR
        AND run IN (SELECT run FROM made)
        AND (agent IN (SELECT agent FROM made) OR run IN (SELECT run FROM made WHERE agent IS NULL))
    GROUP BY run, agent, id, CASE WHEN id IS NULL THEN seq END
    HAVING NOT bool_or(status = 'rejected')
),
-- The sensor's clock may be 2 s behind the harness's.
mentions AS (
    SELECT call, run, began - 2 AS usable_from, ended, place, asker
    FROM calls, unnest(hosts) AS places (place), unnest([agent, '']) AS askers (asker)
),
sought AS (
    SELECT connection, run, coalesce(agent, '') AS asker, epoch(ts) AS opened, place, vagueness
    FROM made, unnest([host, dest_ip, destination]) WITH ORDINALITY AS places (place, vagueness)
),
by_name AS (
    SELECT connection, arg_min(call, (opened > ended + 2, vagueness)) AS call
    FROM sought
    ASOF JOIN mentions
        ON sought.run = mentions.run
        AND sought.asker = mentions.asker
        AND sought.place = mentions.place
        AND opened >= usable_from
    WHERE opened <= ended + 900
    GROUP BY connection
),
by_time AS (
    SELECT connection,
        arg_min(call, (epoch(ts) < began, epoch(ts) > ended, abs(epoch(ts) - began))) AS call
    FROM made
    JOIN (
        SELECT call, run, agent, began, ended,
            unnest(range(floor((began - 2) / 60)::BIGINT, floor((ended + 60) / 60)::BIGINT + 1))
                AS minute
        FROM calls
    ) AS busy
        ON made.run = busy.run AND made.agent = busy.agent AND epoch_us(ts) // 60000000 = minute
    WHERE epoch(ts) BETWEEN began - 2 AND ended + 60
    GROUP BY connection
)
SELECT
    made.*,
    cause.id AS action_id,
    cause.ts AS action_ts,
    cause.agent AS action_agent,
    cause.tool AS action_tool,
    cause.input AS action_input,
    CASE WHEN by_name.call IS NOT NULL THEN 'name' WHEN by_time.call IS NOT NULL THEN 'time' END
        AS linked_by
FROM made
LEFT JOIN by_name USING (connection)
LEFT JOIN by_time USING (connection)
LEFT JOIN action_events AS cause ON cause.seq = coalesce(by_name.call, by_time.call);

CREATE VIEW connections AS
FROM connections_between(TIMESTAMPTZ '1980-01-01 00:00Z', TIMESTAMPTZ '9000-01-01 00:00Z', NULL);
