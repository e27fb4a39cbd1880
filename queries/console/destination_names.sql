-- Under which names and addresses was a destination sought in this time, and with what result?
SELECT
    host,
    if(kind = 'dns', NULL, dest_ip) AS address,
    if(kind = 'dns', NULL, dest_port) AS port,
    kind = 'dns' AS is_lookup,
    zone,
    verdict,
    count(*) AS reports,
    min(ts) AS first_seen,
    arg_min_null(run, ts) AS first_run,
    arg_min_null(agent, ts) AS first_agent,
    count(*) OVER () AS total
FROM network_events
WHERE destination = $destination AND ($run IS NULL OR run = $run)
    AND coalesce(end_ts, ts) >= $since AND ts < $until
GROUP BY host, address, port, is_lookup, zone, verdict
ORDER BY zone IN ('allowed', 'inside', 'relayed', 'probe'), is_lookup, reports DESC, host, address
LIMIT $rows;
