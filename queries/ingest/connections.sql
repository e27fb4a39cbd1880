-- name: connections
-- What is known so far of these connections?
SELECT
    connection AS id,
    epoch_us(min(opened)) AS opened,
    list(DISTINCT witness_of(sensor, format, vantage)) AS sensors,
    any_value(src_ip) AS src_ip,
    any_value(src_port) AS src_port,
    any_value(dest_ip) AS dest_ip,
    any_value(dest_port) AS dest_port,
    bool_or(flow IS NOT NULL) AS growing,
    arg_min(reported_host, (host_source = 'claimed', seq)) AS host,
    coalesce(bool_and(host_source = 'claimed') FILTER (reported_host IS NOT NULL), false) AS claimed,
    sum(new_bytes) AS sent,
    bool_or(verdict IN ('allowed', 'unknown')) AS got_through
FROM network_events
WHERE seq >= $first AND connection IN (SELECT connection FROM wanted)
GROUP BY connection;

-- name: flow_connections
-- Which stored connections do these flows belong to, and how far had each come?
SELECT
    sensor,
    flow,
    connection,
    epoch_us(min(ts)) AS first,
    epoch_us(max(greatest(ts, end_ts))) AS last,
    coalesce(max(bytes_out), 0) AS sent,
    coalesce(bool_or(list_bool_or([starts_with(f, $proxy_flag) FOR f IN flags])), false) AS is_proxied
-- In two parts, so that each can pass over the row groups that are too old.
FROM (
    FROM network_events WHERE ts BETWEEN $since AND $until
    UNION ALL
    FROM network_events WHERE ts < $since AND end_ts >= $since
)
SEMI JOIN flows USING (flow, sensor)
WHERE kind <> 'dns' AND seq >= $first_seq
GROUP BY sensor, flow, connection;

-- name: flow_hashes
-- By which hash is each of these flows located?
SELECT seq, hash(sensor, flow) AS hash FROM flows;

-- name: stored_flows
-- Which stored reports belong to a flow, and by which hash are they located?
SELECT seq, hash(sensor, flow) AS hash
FROM network_events
WHERE seq BETWEEN $first AND $last AND flow IS NOT NULL AND kind <> 'dns';

-- name: nearby_connections
-- Which stored connections could be the ones that another sensor now reports?
WITH stored AS MATERIALIZED (
    SELECT
        connection, src_ip, src_port, witness_of(sensor, format, vantage) AS sensor,
        epoch_us(opened) // $slot_length AS slot
    FROM network_events
    WHERE opened BETWEEN $since AND $until AND kind <> 'dns'
),
slots AS (
    SELECT DISTINCT src_ip, sensor, slot + step AS slot FROM sighted, (VALUES (-1), (0), (1)) t (step)
)
SELECT connection FROM stored JOIN slots USING (src_ip, slot) WHERE stored.sensor <> slots.sensor
UNION
SELECT connection
FROM stored
JOIN (SELECT DISTINCT src_ip, src_port, sensor FROM sighted) AS sockets USING (src_ip, src_port)
WHERE stored.sensor <> sockets.sensor;

-- name: earlier_totals
-- How many bytes had each reversed report's connection already sent in its new direction?
SELECT
    reversed_reports.seq,
    max(if(is_inbound = coalesce(list_bool_or([starts_with(f, $flag) FOR f IN flags]), false), bytes_out, bytes_in))
FROM reversed_reports
JOIN network_events AS stored ON stored.connection = reversed_reports.connection AND stored.seq < reversed_reports.seq
WHERE stored.seq >= $first AND verdict IN ('allowed', 'unknown')
GROUP BY reversed_reports.seq;

-- name: name_connections
-- Which stored reports take their name from a later report of the same connection?
UPDATE network_events AS stored
SET connection_host = renamed.host, connection_claimed = renamed.claimed
FROM renamed
WHERE stored.seq >= $first AND stored.connection = renamed.connection;

-- name: proxied_bytes
-- What share of these flows to a proxy went on to each host that the client asked for?
WITH to_proxy AS MATERIALIZED (
    SELECT seq, sensor, flow, src_ip, flags,
        max(bytes_out) OVER whole AS sent, max(bytes_in) OVER whole AS got, max(end_ts) OVER whole AS ended
    FROM network_events
    SEMI JOIN flows USING (flow, sensor)
    WHERE seq >= $first
    WINDOW whole AS (PARTITION BY sensor, flow)
),
onward AS MATERIALIZED (
    SELECT o.*, r.flow AS carrier, sent, got, ended,
        -- The sensor does not say which request sent what, so tunnels come first, and then writes.
        rank() OVER (
            PARTITION BY r.sensor, r.flow ORDER BY kind = 'http', coalesce(method IN ('GET', 'HEAD'), false)
        ) = 1 AS has_share
    FROM network_events AS o
    -- One record gives the request to the proxy, and then the contact that it led to.
    JOIN to_proxy AS r ON o.seq = r.seq + 1 AND o.src_ip = r.src_ip AND list_has_any(o.flags, r.flags)
    WHERE o.seq >= $first AND o.flow IS NULL AND verdict IN ('allowed', 'unknown') AND sent IS NOT NULL
),
counted AS (
    SELECT connection, sum(new_bytes) AS counted
    FROM network_events
    WHERE seq >= (SELECT min(connection) FROM onward) AND connection IN (SELECT connection FROM onward)
    GROUP BY connection
)
SELECT
    onward.* EXCLUDE (key, carrier, sent, got, ended, has_share) REPLACE (
        epoch_us(ts) AS ts, epoch_us(end_ts) AS end_ts, epoch_us(received) AS received, epoch_us(opened) AS opened
    ),
    {
        'bytes_out': if(has_share, sent // count_if(has_share) OVER whole, NULL),
        'bytes_in': if(has_share, got // count_if(has_share) OVER whole, NULL),
        'end_ts': epoch_us(greatest(ts, ended))
    } AS share,
    coalesce(counted, 0) AS counted
FROM onward
JOIN counted USING (connection)
WINDOW whole AS (PARTITION BY sensor, carrier)
ORDER BY seq;
