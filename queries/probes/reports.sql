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
