-- Which reports in one stretch of sequence numbers do these doubts concern?
WITH taken AS MATERIALIZED (
    SELECT about, subject, min(since) AS since, max(until) AS until
    FROM doubts
    WHERE seq > $after AND seq <= $upto
    -- One address is looked up all through a run, and the times between are not in doubt.
    GROUP BY about, subject, if(about = 'dest_ip', seq, 0)
),
stretch AS NOT MATERIALIZED (FROM network_events WHERE seq BETWEEN $first AND $last),
concerned AS (
    SELECT seq FROM stretch JOIN taken
    ON about = 'src_ip' AND subject = src_ip AND opened >= since
    UNION ALL
    -- Who has an address also decides whether a connection to it came from outside.
    SELECT seq FROM stretch JOIN taken
    ON about = 'src_ip' AND subject = dest_ip AND opened >= since
    UNION ALL
    SELECT seq FROM stretch JOIN taken
    ON about IN ('dest_ip', 'kept_ip') AND subject = dest_ip AND opened BETWEEN since AND until
    WHERE reported_host IS NULL OR host_source = 'claimed' OR flags IS NOT NULL
    UNION ALL
    SELECT seq FROM stretch JOIN taken ON about = 'connection' AND subject = connection::VARCHAR
    UNION ALL
    SELECT seq FROM stretch
    WHERE EXISTS (FROM taken WHERE about = 'policy')
        -- Any answer may show a NAT64 prefix.
        OR (
            contains(dest_ip, ':') AND zone IN ('forbidden', 'suspect', 'unconfirmed')
            AND opened >= (SELECT min(since) FROM taken WHERE about = 'dest_ip')
        )
        OR (labels IS NOT NULL AND opened >= (SELECT min(since) FROM taken WHERE about = 'labels'))
        OR (
            coalesce(attributed_by, 'policy') IN ('policy', 'source')
            AND opened >= (SELECT min(since) FROM taken WHERE about = 'runs')
        )
)
SELECT
    seq, epoch_us(ts) AS ts, epoch_us(end_ts) AS end_ts, epoch_us(received) AS received,
    epoch_us(opened) AS opened, connection, kind, verdict, src_ip, dest_ip, labels, answers, host_source,
    reported_run, reported_agent, reported_host, source_run, connection_host, connection_claimed,
    sensor, format, bytes_out, bytes_in, src_port, dest_port, method, flags, flow, partial, dest_service,
    new_bytes, new_connections, run, agent, host, attributed_by, service, boundary, zone, destination
FROM stretch
WHERE seq IN (FROM concerned);
