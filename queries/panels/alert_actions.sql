-- What was the agent doing just before its alert, and as it began?
SELECT ts, seq, tool, input,
    len(list_filter(hosts, lambda host: host = $destination OR ends_with(host, '.' || $destination))) > 0
        AS names_it,
    if(id IS NULL, status = 'rejected', bool_or(status = 'rejected') OVER (PARTITION BY id)) AS refused
FROM action_events
WHERE ts BETWEEN $detected_ts - INTERVAL 15 MINUTE AND $detected_ts + INTERVAL 1 SECOND
    AND run = $run
    AND agent = $agent
QUALIFY id IS NULL OR row_number() OVER (PARTITION BY id ORDER BY status <> 'started') = 1
ORDER BY ts = $detected_ts DESC, ts DESC
LIMIT 5;
