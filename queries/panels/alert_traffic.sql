-- Which were the first connections behind an alert?
SELECT
    min(ts) AS ts,
    any_value(agent) AS agent,
    any_value(src_ip) AS src_ip,
    any_value(host) AS host,
    any_value(dest_ip) AS dest_ip,
    any_value(dest_port) AS dest_port,
    arg_max(verdict, seq) AS verdict,
    sum(new_bytes) AS bytes_out
FROM network_events
WHERE ts BETWEEN $first_ts AND $last_ts
    AND destination = $destination
    AND run IS NOT DISTINCT FROM $run
    AND kind <> 'dns'
    AND (zone <> 'allowed' OR $severity = 'info')
GROUP BY connection
ORDER BY ts
LIMIT 8;
