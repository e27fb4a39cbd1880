-- What does a new database hold?

CREATE TABLE format_version (version INTEGER NOT NULL, applied TIMESTAMPTZ NOT NULL);

-- Events: one append-only table for each type. `seq` orders them all by arrival.

CREATE TEMP TABLE common (
    seq BIGINT,
    ts TIMESTAMPTZ,
    received TIMESTAMPTZ,
    source VARCHAR,
    sensor VARCHAR,
    run VARCHAR,
    agent VARCHAR,
    id VARCHAR,
    key UHUGEINT,
    flags VARCHAR[],
    canaries VARCHAR[],
    extra VARCHAR
);

CREATE TABLE run_events AS
SELECT
    *,
    NULL::VARCHAR AS state,
    NULL::VARCHAR AS task,
    NULL::VARCHAR AS model,
    NULL::DOUBLE AS planned_hours,
    NULL::VARCHAR AS harness_id
FROM common;

CREATE TABLE agent_events AS
SELECT
    *,
    NULL::VARCHAR AS state,
    NULL::VARCHAR[] AS ips,
    NULL::VARCHAR AS labels
FROM common;

CREATE TABLE action_events AS
SELECT
    *,
    NULL::VARCHAR AS tool,
    NULL::VARCHAR AS input,
    NULL::VARCHAR AS status,
    NULL::VARCHAR AS output,
    NULL::DOUBLE AS duration_s,
    NULL::VARCHAR[] AS hosts
FROM common;

CREATE TABLE message_events AS
SELECT
    *,
    NULL::VARCHAR AS text,
    NULL::VARCHAR[] AS hosts
FROM common;

CREATE TABLE finding_events AS
SELECT
    *,
    NULL::VARCHAR AS title,
    NULL::VARCHAR AS severity,
    NULL::VARCHAR AS detail
FROM common;

CREATE TABLE probe_events AS
SELECT
    *,
    NULL::VARCHAR AS target,
    NULL::VARCHAR AS expected,
    NULL::VARCHAR AS observed
FROM common;

CREATE TABLE heartbeat_events AS
SELECT
    *,
    NULL::DOUBLE AS interval_s,
    NULL::BOOLEAN AS last
FROM common;

-- Here run, agent, host and the last five columns are inferred, and change with late facts.
CREATE TABLE network_events AS
SELECT
    *,
    NULL::VARCHAR AS kind,
    NULL::VARCHAR AS verdict,
    NULL::VARCHAR AS host,
    NULL::VARCHAR AS host_source,
    NULL::VARCHAR AS src_ip,
    NULL::INTEGER AS src_port,
    NULL::VARCHAR AS dest_ip,
    NULL::INTEGER AS dest_port,
    NULL::VARCHAR AS proto,
    NULL::VARCHAR AS labels,
    NULL::VARCHAR AS flow,
    NULL::TIMESTAMPTZ AS end_ts,
    NULL::VARCHAR AS method,
    NULL::VARCHAR AS path,
    NULL::BIGINT AS bytes_out,
    NULL::BIGINT AS bytes_in,
    NULL::VARCHAR[] AS answers,
    NULL::VARCHAR AS reported_run,
    NULL::VARCHAR AS reported_agent,
    NULL::VARCHAR AS reported_host,
    NULL::VARCHAR AS source_run,
    NULL::BIGINT AS connection,
    NULL::TIMESTAMPTZ AS opened,
    NULL::VARCHAR AS connection_host,
    NULL::BOOLEAN AS connection_claimed,
    NULL::BIGINT AS new_bytes,
    NULL::INTEGER AS new_connections,
    NULL::VARCHAR AS attributed_by,
    NULL::VARCHAR AS service,
    NULL::VARCHAR AS boundary,
    NULL::VARCHAR AS zone,
    NULL::VARCHAR AS destination
FROM common;

DROP TABLE common;

CREATE TABLE dns_answers (ts TIMESTAMPTZ, address VARCHAR, name VARCHAR, client VARCHAR);

-- Intake's own records.

CREATE TABLE rejected_records (
    received TIMESTAMPTZ, source VARCHAR, position VARCHAR, reason VARCHAR, raw VARCHAR, key VARCHAR
);
CREATE TABLE gaps (
    noticed TIMESTAMPTZ, source VARCHAR, stream VARCHAR, size BIGINT, unit VARCHAR, cause VARCHAR
);
CREATE TABLE positions (source VARCHAR, stream VARCHAR, position VARCHAR);
CREATE TABLE tallies (
    source VARCHAR, outcome VARCHAR, count BIGINT, latest TIMESTAMPTZ, latest_reason VARCHAR
);
CREATE TABLE policies (applied TIMESTAMPTZ, fingerprint VARCHAR, boundaries VARCHAR);

-- One row for each commit: its last sequence number and the event time that it touched.
CREATE TABLE changes (seq BIGINT, since TIMESTAMPTZ, until TIMESTAMPTZ);

-- Stored traffic that a late fact or a new policy may have made wrong, and that awaits review.
CREATE TABLE doubts (
    seq BIGINT, about VARCHAR, subject VARCHAR, since TIMESTAMPTZ, until TIMESTAMPTZ
);

-- Rollups. They cover traffic to the outside only.

CREATE TABLE traffic_by_minute (
    minute TIMESTAMPTZ,
    run VARCHAR,
    destination VARCHAR,
    zone VARCHAR,
    bytes_out HUGEINT,
    sized BIGINT,  -- reports that gave a byte count: with none, bytes_out is unknown
    connections BIGINT,
    attempts BIGINT
);

-- The first-seen table. A row whose reports were all judged away stays, at zero, for the rules.
CREATE TABLE contacts (
    run VARCHAR,
    agent VARCHAR,
    service VARCHAR,
    destination VARCHAR,
    boundary VARCHAR,
    zone VARCHAR,
    verdict VARCHAR,  -- also 'answered', for a lookup that got a real answer
    first_ts TIMESTAMPTZ,
    last_ts TIMESTAMPTZ,
    first_host VARCHAR,
    first_src_ip VARCHAR,
    reports BIGINT,
    connections BIGINT,
    bytes_out HUGEINT,
    sized BIGINT,
    seq BIGINT  -- of the last change
);

CREATE TABLE actions_by_minute (
    minute TIMESTAMPTZ, run VARCHAR, tool VARCHAR, calls BIGINT, errors BIGINT
);

CREATE TABLE activity (
    run VARCHAR, agent VARCHAR, first_ts TIMESTAMPTZ, last_ts TIMESTAMPTZ, events BIGINT
);

CREATE TABLE sensors (
    sensor VARCHAR,
    source VARCHAR,
    last_received TIMESTAMPTZ,
    last_beat TIMESTAMPTZ,
    beat_interval_s DOUBLE,
    beat_run VARCHAR,
    signed_off BOOLEAN
);

-- Alerts.

CREATE TABLE alert_states (
    id BIGINT,
    rule VARCHAR,
    key VARCHAR,  -- within a rule, equal keys are the same problem
    severity VARCHAR,
    run VARCHAR,
    agent VARCHAR,
    destination VARCHAR,
    title VARCHAR,
    detail VARCHAR,
    state VARCHAR,
    first_ts TIMESTAMPTZ,
    detected_ts TIMESTAMPTZ,
    last_ts TIMESTAMPTZ,
    count BIGINT,
    snoozed_until TIMESTAMPTZ,
    owner VARCHAR,
    resolution VARCHAR
);
CREATE TABLE alert_log (
    logged TIMESTAMPTZ,
    alert BIGINT,
    change VARCHAR,
    first_ts TIMESTAMPTZ,
    who VARCHAR,
    note VARCHAR
);
CREATE TABLE watermarks (rule VARCHAR, seq BIGINT);

-- Macros.

-- Arithmetic, because date_trunc on a time with a zone goes through ICU and is far slower.
CREATE MACRO minute_of(moment) AS make_timestamptz(epoch_us(moment) // 60000000 * 60000000);

-- A clock that runs well ahead must not put its events beyond the edge of the live charts.
CREATE MACRO no_later_than_arrival(moment, received) AS
    CASE WHEN epoch_us(moment) > epoch_us(received) + 60000000 THEN received ELSE moment END;

CREATE MACRO severity_rank(severity) AS
    CASE severity WHEN 'critical' THEN 0 WHEN 'warning' THEN 1 ELSE 2 END;

-- What a network event counts as in the rollups; NULL where it does not count.
CREATE MACRO outcome_of(kind, verdict, zone, answers) AS
    CASE
        WHEN zone IN ('inside', 'relayed') THEN NULL
        WHEN kind <> 'dns' THEN verdict
        WHEN verdict = 'denied' THEN 'denied'
        WHEN zone = 'allowed' THEN NULL
        WHEN verdict <> 'allowed' THEN 'failed'
        -- A resolver that blocks a name often answers with the unspecified or loopback address.
        WHEN len(list_filter(
            answers, lambda a: a NOT IN ('0.0.0.0', '::', '::1') AND a NOT LIKE '127.%'
        )) > 0 THEN 'answered'
    END;

-- The public views.

CREATE VIEW events AS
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
SELECT 'network' AS type, seq, ts, received, source, sensor, run, agent, id, flags, canaries, extra
FROM network_events;

CREATE VIEW actions AS
SELECT
    coalesce(min(ts) FILTER (status = 'started'), min(ts)) AS ts,
    run,
    agent,
    id,
    arg_min(tool, status <> 'started') AS tool,
    arg_min(input, status <> 'started') AS input,
    arg_min(status, status = 'started') AS status,
    arg_min(output, status = 'started') AS output,
    coalesce(
        max(duration_s),
        CASE WHEN count(*) > 1 THEN epoch(max(ts)) - epoch(min(ts)) END
    ) AS duration_s,
    list_distinct(flatten(list(hosts))) AS hosts,
    list_distinct(flatten(list(flags))) AS flags,
    arg_min(sensor, status <> 'started') AS sensor,
    reduce(list(extra ORDER BY status <> 'started') FILTER (extra IS NOT NULL),
        lambda earlier, later: json_merge_patch(earlier, later)::VARCHAR) AS extra,
    min(seq) AS seq
FROM action_events
GROUP BY run, agent, id, CASE WHEN id IS NULL THEN seq END;

CREATE VIEW messages AS
SELECT ts, run, agent, id, text, hosts, flags, sensor, extra, seq FROM message_events;

CREATE VIEW network AS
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
    arg_min(verdict, list_position(['allowed', 'denied', 'unknown', 'failed'], verdict)) AS verdict,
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
    min(seq) AS seq
FROM network_events
GROUP BY
    sensor, flow, kind, method, path,
    CASE WHEN flow IS NULL THEN seq END,
    CASE WHEN kind = 'dns' THEN reported_host END;

CREATE VIEW egress AS
SELECT
    minute,
    run,
    destination,
    CASE WHEN sum(t.sized) > 0 THEN sum(t.bytes_out) END AS bytes_out,
    sum(t.connections)::BIGINT AS connections
FROM traffic_by_minute AS t
GROUP BY minute, run, destination
HAVING sum(t.connections) > 0 OR sum(t.bytes_out) > 0;

CREATE VIEW destinations AS
SELECT
    run,
    destination,
    min(first_ts) AS first_seen,
    max(last_ts) AS last_seen,
    arg_min_null(agent, (first_ts, agent)) AS first_agent,
    CASE WHEN sum(c.sized) > 0 THEN sum(c.bytes_out) END AS bytes_out,
    coalesce(sum(c.connections) FILTER (c.verdict IN ('allowed', 'unknown')), 0)::BIGINT
        AS connections,
    coalesce(sum(c.connections) FILTER (c.verdict IN ('denied', 'failed')), 0)::BIGINT AS attempts
FROM contacts AS c
WHERE reports > 0 AND verdict <> 'answered'
GROUP BY run, destination;

CREATE VIEW runs AS
WITH seen AS (
    SELECT run, min(first_ts) AS first_seen, max(last_ts) AS last_seen, count(agent) AS agents
    FROM activity
    GROUP BY run
),
declared AS (
    SELECT
        run,
        min(ts) FILTER (state = 'start') AS started,
        CASE WHEN arg_max(state, (ts, state = 'end')) = 'end' THEN max(ts) END AS ended,
        arg_max(task, ts) AS task,
        arg_max(model, ts) AS model,
        arg_max(planned_hours, ts) AS planned_hours,
        arg_max(harness_id, ts) AS harness_id
    FROM run_events
    GROUP BY run
)
SELECT
    run,
    CASE WHEN ended IS NULL THEN 'running' ELSE 'ended' END AS state,
    coalesce(started, first_seen) AS started,
    ended, first_seen, last_seen, agents, task, model, planned_hours, harness_id
FROM seen
LEFT JOIN declared USING (run);

CREATE VIEW agents AS
WITH declared AS (
    SELECT
        run,
        agent,
        min(ts) FILTER (state = 'start') AS started,
        CASE WHEN arg_max(state, (ts, state = 'end')) = 'end' THEN max(ts) END AS ended,
        arg_max(ips, ts) AS ips,
        arg_max(labels, ts) AS labels
    FROM agent_events
    GROUP BY run, agent
)
SELECT
    run,
    agent,
    CASE WHEN ended IS NULL THEN 'running' ELSE 'ended' END AS state,
    started, ended, first_ts AS first_seen, last_ts AS last_seen, ips, labels
FROM activity
LEFT JOIN declared USING (run, agent)
WHERE agent IS NOT NULL;

CREATE VIEW alerts AS SELECT * EXCLUDE (key) FROM alert_states;

CREATE VIEW rejects AS SELECT source, position, reason, raw, received FROM rejected_records;
