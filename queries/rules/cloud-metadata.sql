-- Who has connected to an instance-metadata service, or named one in a command?
WITH naming AS NOT MATERIALIZED (FROM action_events WHERE list_has_any(hosts, $metadata_places || $places)),
asked AS MATERIALIZED (FROM requests_among(naming, $since) WHERE list_contains($metadata_places || $places, host)),
commands AS MATERIALIZED (FROM with_outcomes(asked, $since)),
contacted AS (
    SELECT
        seq, ts, run, agent, NULL AS id, src_ip, service,
        if(kind <> 'dns' AND list_contains($metadata_places || $places, dest_ip), dest_ip, host) AS place,
        if(kind = 'dns', 'looked up', if(verdict = 'allowed', 'reached', 'tried to reach')) AS verb,
        NULL AS input
    FROM network_events
    WHERE ts >= $since
        AND zone NOT IN ('relayed', 'probe')
        AND (
            list_contains($metadata_places || $places, dest_ip) AND kind <> 'dns'
            -- A short name such as "metadata" may be any container's, unless it has no other address.
            OR list_contains($metadata_places || $places, host)
                AND (contains(host, '.') OR dest_ip IS NULL AND kind <> 'dns')
        )
        -- Some clouds serve names and the time from the same address.
        AND NOT coalesce(kind = 'conn' AND dest_port IN (53, 123), false)
    UNION ALL
    SELECT seq, ts, run, agent, id, NULL, NULL, place, 'named', left(input, 400)
    FROM action_events, unnest(list_intersect(hosts, $metadata_places || $places)) AS named (place)
    WHERE ts >= $since AND hosts IS NOT NULL
    UNION ALL
    SELECT seq, ts, run, agent, id, NULL, NULL, host, 'reached', input
    FROM witnessed(commands)
    WHERE outcome = 'succeeded' AND host SIMILAR TO '.*[.:].*'
)
SELECT
    to_json([run, service, place]) AS key,
    if(verb = 'reached', 'critical', 'warning') AS severity,
    run,
    agent,
    place AS destination,
    concat(
        coalesce('service ' || service, who(run, agent, min(src_ip))), ' ', verb,
        ' the metadata service ', place,
        CASE verb WHEN 'reached' THEN ', and it answered' WHEN 'named' THEN ' in a command' END
    ) AS title,
    min(input) AS detail,
    min(ts) AS first_ts,
    max(ts) AS last_ts,
    count(DISTINCT coalesce(id, seq::VARCHAR)) AS count
FROM contacted
GROUP BY run, agent, service, place, verb, minute_of(ts);
