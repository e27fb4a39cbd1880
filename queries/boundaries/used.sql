-- Which allowed names and addresses has each run reached?
SELECT DISTINCT run, if(run IS NULL, src_ip, NULL) AS src_ip, host, dest_ip
FROM network_events
WHERE zone IN ('allowed', 'unconfirmed') AND boundary = 'allowlist' AND kind <> 'dns'
    AND verdict IN ('allowed', 'unknown') AND service IS NULL AND ts <= $now
LIMIT $rows;
