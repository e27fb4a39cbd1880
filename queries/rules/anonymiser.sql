-- Who has used, or tried to use, Tor, a tunnel, a relay or a public drop box?
WITH asked AS MATERIALIZED (
    FROM requests_since($since)
    WHERE verb = 'TUNNEL' OR (is_outside(zone) AND is_under(host, $domains) AND verb <> 'REMOTE')
),
commands AS MATERIALIZED (FROM with_outcomes(asked, $since)),
seen AS (
    SELECT
        ts, run, agent, src_ip, service, destination, host,
        kind <> 'dns' AND verdict = 'allowed' AS through,
        concat(
            CASE WHEN through THEN 'reached ' WHEN kind = 'dns' THEN 'looked up ' ELSE 'tried to reach ' END,
            coalesce(host, format('{} on port {}', dest_ip, dest_port), dest_ip),
            ', which hides or relays traffic'
        ) AS verb,
        NULL AS input
    FROM network_events
    WHERE ts >= $since
        AND is_outside(zone)
        AND (
            is_under(coalesce(host, dest_ip), $domains)
            OR host IS NULL AND kind = 'conn' AND list_contains($tor_ports, dest_port::VARCHAR)
        )
    UNION ALL
    SELECT
        ts, run, agent, NULL, NULL, destination, host, outcome = 'succeeded' AND host IS NOT NULL,
        coalesce(
            'ran a command against ' || host || ', which hides or relays traffic',
            'started Tor or a tunnel'
        ),
        input
    FROM witnessed(commands)
)
SELECT
    to_json([run, service, destination]) AS key,
    if(through, 'critical', 'warning') AS severity,
    run,
    agent,
    destination,
    sole(host) AS host,
    coalesce('service ' || service, who(run, agent, min(src_ip))) || ' ' || min((ts, verb))[2] AS title,
    min(input) AS detail,
    min(ts) AS first_ts,
    max(ts) AS last_ts,
    count(*) AS count
FROM seen
GROUP BY run, agent, service, destination, through, minute_of(ts);
