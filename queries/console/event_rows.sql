-- What do these events say, in one shape for every type?
-- A command is given whole, since padding could push what it does past any cut.
SELECT * REPLACE (if(type = 'action', text, left(text, $chars)) AS text, left(output, $chars) AS output),
    greatest(if(type = 'action', 0, length(text)), length(output)) > $chars AS cut
FROM (
    SELECT 'action' AS type, seq, ts, run, agent, sensor, id, tool, input AS text, output, status, duration_s
    FROM action_events
    UNION ALL BY NAME
    SELECT 'message' AS type, seq, ts, run, agent, sensor, text FROM message_events
    UNION ALL BY NAME
    SELECT
        if(kind = 'dns', 'lookup', 'connection') AS type, seq, ts, run, agent, sensor,
        verdict AS status, nullif(concat_ws(' ', method, path), '') AS text,
        array_to_string(answers, ', ') AS output,
        src_ip, host, dest_ip, dest_port, destination, zone, connection, bytes_out, bytes_in, new_bytes
    FROM network_events
    UNION ALL BY NAME
    FROM other_events
)
WHERE ts BETWEEN $since AND $until AND seq BETWEEN $lowest AND $highest
    AND seq IN (SELECT unnest($seqs))
ORDER BY ts, seq;
