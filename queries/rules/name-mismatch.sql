-- Who claimed an allowed name for an address that the observed DNS answers contradict?
WITH claims AS MATERIALIZED (
    SELECT
        run, agent, src_ip, host, destination, dest_ip, zone,
        min(ts) AS first_ts, max(ts) AS last_ts, count(*) AS count
    FROM network_events
    WHERE ts >= $since AND host_source = 'claimed' AND kind <> 'dns' AND dest_ip IS NOT NULL
        AND host = reported_host AND verdict <> 'denied'
        AND (zone = 'unconfirmed' OR zone = 'allowed' AND coalesce(boundary, 'open') = 'open')
    GROUP BY run, agent, src_ip, host, destination, dest_ip, zone, minute_of(ts)
),
answers AS MATERIALIZED (
    -- A resolver's clock may be a little ahead of the sensor's.
    SELECT name, address, client, ts - INTERVAL 2 SECOND AS known_from, contains(address, ':') AS v6
    FROM dns_answers
    WHERE ts >= $since - to_seconds($cached_s) AND EXISTS (FROM claims)
),
untied AS MATERIALIZED (
    SELECT claims.*
    FROM claims
    ASOF LEFT JOIN answers ON host = name AND dest_ip = address AND first_ts >= known_from
    WHERE known_from IS NULL OR known_from < first_ts - to_seconds($cached_s)
),
contradicted AS (
    SELECT
        untied.*,
        CASE WHEN own.known_from >= first_ts - to_seconds($just_asked_s) THEN own.address END AS told,
        CASE WHEN named.known_from >= first_ts - to_seconds($cached_s) THEN named.address END AS usual,
        CASE WHEN other.known_from >= first_ts - to_seconds($cached_s) THEN other.name END AS other_name
    FROM untied
    ASOF LEFT JOIN (SELECT name, client, v6, known_from, min(address) AS address FROM answers GROUP BY ALL) AS own
        ON host = own.name AND src_ip IS NOT DISTINCT FROM own.client
        AND contains(dest_ip, ':') = own.v6 AND first_ts >= own.known_from
    ASOF LEFT JOIN (SELECT name, v6, known_from, min(address) AS address FROM answers GROUP BY ALL) AS named
        ON host = named.name AND contains(dest_ip, ':') = named.v6 AND first_ts >= named.known_from
    ASOF LEFT JOIN (SELECT address, known_from, min(name) AS name FROM answers GROUP BY ALL) AS other
        ON dest_ip = other.address AND first_ts >= other.known_from
)
SELECT
    to_json([run, destination]) AS key,
    run,
    agent,
    destination,
    host,
    format(
        '{} claimed the name {} for {}, but DNS gave {}',
        who(run, agent, src_ip), host, dest_ip,
        coalesce(told, usual, 'that address for ' || other_name)
    ) AS title,
    first_ts,
    last_ts,
    count
FROM contradicted
-- Where all is allowed there is little to gain by lying, so only the client's own lookup counts.
WHERE told IS NOT NULL
    OR zone = 'unconfirmed' AND (usual IS NOT NULL OR NOT ends_with('.' || other_name, '.' || destination));
