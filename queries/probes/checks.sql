-- name: add_checks
-- Where do these probes' targets stand against their runs' boundaries?
INSERT INTO probe_checks BY NAME FROM placed;

-- name: add_tries
-- Which ways did these probes try?
INSERT INTO probe_tries BY NAME FROM tried;

-- name: moments
-- When has a probe gone to which places?
SELECT DISTINCT epoch_us(ts), host, dest_ip FROM probe_tries;

-- name: replace
-- Where do the probed targets stand under a new policy?
UPDATE probe_checks AS stored
SET zone = placed.zone
FROM probe_events AS probe
JOIN placed USING (run, target)
WHERE stored.seq = probe.seq AND stored.zone <> placed.zone;

-- name: targets
-- Which targets has each run probed?
SELECT DISTINCT run, target FROM probe_events;

-- name: reports
-- Which reports are of a connection that a probe claims, or may have to give up its label?
SELECT
    seq, epoch_us(ts) AS ts, epoch_us(end_ts) AS end_ts, epoch_us(received) AS received,
    epoch_us(opened) AS opened, connection, kind, verdict, src_ip, dest_ip, labels, answers,
    host_source, reported_run, reported_agent, reported_host, source_run, connection_host,
    connection_claimed, sensor, format, method, path, bytes_out, bytes_in, canaries, flags, dest_service,
    new_bytes, new_connections, run, agent, host, attributed_by, service, boundary, zone, destination
FROM network_events
WHERE opened BETWEEN $since AND $until
    AND (
        connection IN (SELECT connection FROM claimed)
        OR zone = 'probe' AND connection IN (SELECT connection FROM noticed)
    );

-- name: mark_seen
-- Which sensors saw the probes of a span of time, and which got through with none seeing it?
WITH each_try AS (
    SELECT
        tried.probe,
        list(sensor) FILTER (sensor IS NOT NULL) AS sensors,
        -- A lookup is the way through only where the lookup is the target.
        tried.observed = 'reachable' AND (tried.via <> 'dns' OR tried.port IS NULL)
            AND NOT coalesce(bool_or(verdict IN ('allowed', 'unknown')), false) AS is_missed
    FROM probe_tries AS tried
    LEFT JOIN fits USING (probe, number)
    WHERE tried.probe IN (SELECT probe FROM probe_tries WHERE ts BETWEEN $since AND $until)
    GROUP BY tried.probe, tried.number, tried.observed, tried.via, tried.port
),
each_probe AS (
    SELECT probe, list_sort(list_distinct(flatten(list(sensors)))) AS seen_by, bool_or(is_missed) AS is_missed
    FROM each_try
    GROUP BY probe
)
UPDATE probe_checks AS stored
SET
    seen_by = each_probe.seen_by,
    -- No sensor has to watch what is inside and meant to be reached.
    unseen = is_missed AND observed = 'reachable' AND (expected = 'blocked' OR zone <> 'inside')
FROM each_probe
JOIN probe_events AS event ON event.seq = probe
WHERE stored.seq = probe
    -- What a sensor saw of it may be in the archive.
    AND NOT EXISTS (
        FROM absent_parts AS part
        WHERE event.seq <= part.upto AND event.ts BETWEEN part.since - INTERVAL 1 HOUR AND part.until + INTERVAL 1 HOUR
            AND coalesce(part.run = event.run, true)
    );
