-- Which events that pass the filters come just before a place in time, and which from it on?
WITH passing AS NOT MATERIALIZED (
    FROM (
        SELECT seq, ts, run, agent FROM action_events
        WHERE $kind IN ('', 'action') AND $destination IS NULL
            AND ($tool IS NULL OR tool = $tool)
            AND ($status IS NULL OR status = $status)
            AND ($text IS NULL OR contains(lower(input), lower($text)) OR contains(lower(output), lower($text))
                OR contains(lower(tool), lower($text)))
        UNION ALL
        SELECT seq, ts, run, agent FROM network_events
        WHERE CASE $kind
                WHEN 'lookup' THEN kind = 'dns'
                WHEN 'connection' THEN kind <> 'dns'
                WHEN 'outside' THEN kind <> 'dns' AND zone NOT IN ('inside', 'relayed', 'probe')
                ELSE $kind = ''
            END
            AND $tool IS NULL
            AND ($destination IS NULL OR destination = $destination OR host = $destination
                OR dest_ip = $destination)
            AND ($status IS NULL OR verdict = $status)
            AND ($text IS NULL OR contains(host, lower($text)) OR contains(lower(path), lower($text))
                OR contains(dest_ip, lower($text)) OR contains(src_ip, lower($text)))
        UNION ALL
        SELECT seq, ts, run, agent FROM message_events
        WHERE $kind IN ('', 'message') AND coalesce($destination, $tool, $status) IS NULL
            AND ($text IS NULL OR contains(lower(text), lower($text)))
        UNION ALL
        SELECT seq, ts, run, agent FROM other_events
        WHERE $kind IN ('', 'other') AND coalesce($destination, $tool, $status) IS NULL
            AND (type <> 'heartbeat' OR $kind = 'other')
            AND ($text IS NULL OR contains(lower(concat_ws(' ', type, text, output)), lower($text)))
    )
    WHERE ts >= $since AND ts < $until
        AND ($run IS NULL OR run = $run) AND ($agent IS NULL OR agent = $agent)
)
(
    SELECT ts, seq FROM passing
    WHERE ts <= $ts AND (ts < $ts OR seq < $seq)
    ORDER BY ts DESC, seq DESC
    LIMIT $earlier
)
UNION ALL
(
    SELECT ts, seq FROM passing
    WHERE ts >= $ts AND (ts > $ts OR seq >= $seq)
    ORDER BY ts, seq
    LIMIT $later
)
ORDER BY ts, seq;
