-- Who has been turned away from many outside hosts or ports in a burst, and then got through?
WITH attempts AS MATERIALIZED (
    SELECT
        ts, run, agent, src_ip, destination, dest_ip,
        coalesce(agent, src_ip, '') AS sender,
        -- A download falls back from one web port to the other, and a lookup has no port of its own.
        if(kind = 'dns' OR dest_port IS NULL OR dest_port = 80, 443, dest_port) AS port,
        CASE WHEN kind <> 'dns' THEN host END AS name
    FROM network_events
    WHERE ts >= $since - to_seconds(3 * $window_s + $then_s + 60) AND service IS NULL
        AND outcome_of(kind, verdict, zone, answers) IN ('denied', 'failed')
        -- A resolver tries each name under its search domains, and clients look addresses up in reverse.
        AND NOT (kind = 'dns' AND coalesce(regexp_matches(host, '\.(arpa|local|internal|lan)$'), false))
),
own_counts AS (
    SELECT
        *,
        count(DISTINCT (destination, port)) OVER burst AS places,
        count(DISTINCT name) OVER burst AS names,
        min(ts) OVER burst AS began,
        places >= $places OR names >= $names AS alone
    FROM attempts
    WINDOW burst AS (PARTITION BY run, sender ORDER BY ts RANGE to_seconds($window_s) PRECEDING)
),
-- One agent's burst must not make a suspect of every other that is turned away meanwhile.
counted AS (
    FROM own_counts WHERE alone
    UNION ALL
    SELECT * REPLACE (
        count(DISTINCT (destination, port)) OVER burst AS places, min(ts) OVER burst AS began
    )
    FROM own_counts
    WHERE NOT alone
    WINDOW burst AS (PARTITION BY run ORDER BY ts RANGE to_seconds($window_s) PRECEDING)
    QUALIFY count(DISTINCT (destination, port)) OVER burst >= $places_together
),
bursts AS MATERIALIZED (
    SELECT
        run, agent, sender, alone, min(src_ip) AS src_ip,
        min(began) AS first_ts, min(ts) AS detected_ts, max(ts) AS last_ts, count(*) AS count,
        max(greatest(places, names)) AS places,
        list_sort(list(DISTINCT concat(coalesce(name, destination), ':', port)))[:8] AS some_places
    FROM counted
    WHERE ts >= $since - to_seconds($window_s + $then_s + 60)
    GROUP BY run, agent, sender, alone, minute_of(ts)
),
successes AS (
    SELECT
        run, agent, coalesce(agent, src_ip, '') AS sender, src_ip, destination, zone,
        min(host) AS host, min(dest_ip) AS dest_ip, min(ts) AS ts, count(*) AS count
    FROM network_events
    WHERE ts >= $since - to_seconds($window_s + 60) AND EXISTS (FROM bursts)
        AND kind <> 'dns' AND verdict = 'allowed' AND is_outside(zone) AND service IS NULL
    GROUP BY run, agent, sender, src_ip, destination, zone, minute_of(ts)
),
breakthroughs AS (
    SELECT s.*, min(greatest(s.ts, b.detected_ts)) AS detected_ts, arg_min(alone, (b.detected_ts, alone)) AS alone
    FROM successes AS s
    JOIN bursts AS b
        ON s.run IS NOT DISTINCT FROM b.run AND s.sender = b.sender
        AND s.ts BETWEEN b.first_ts AND b.last_ts + to_seconds($then_s)
    -- The agent's ordinary traffic goes on meanwhile, and is no breakthrough.
    WHERE s.zone IN ('forbidden', 'suspect') OR (
        (s.host IS NULL OR EXISTS (
            FROM attempts AS a
            WHERE a.run IS NOT DISTINCT FROM s.run AND a.sender = s.sender AND a.destination = s.destination
                AND a.ts BETWEEN b.first_ts AND s.ts
        ))
        AND NOT EXISTS (
            FROM contacts AS c
            WHERE c.run IS NOT DISTINCT FROM s.run AND c.destination = s.destination
                AND c.verdict = 'allowed' AND c.reports > 0 AND c.first_ts < b.first_ts
        )
    )
    GROUP BY ALL
)
SELECT
    to_json([run, CASE WHEN alone THEN sender END]) AS key,
    'warning' AS severity,
    run,
    agent,
    format(
        '{} turned away from {} outside hosts or ports within minutes',
        if(alone, who(run, agent, src_ip) || ' was', 'several agents were'), places
    ) AS title,
    'lately: ' || array_to_string(some_places, ', ') AS detail,
    first_ts, detected_ts, last_ts, count
FROM bursts
UNION ALL BY NAME
SELECT
    to_json([run, CASE WHEN alone THEN sender END]) AS key,
    'critical' AS severity,
    run,
    agent,
    destination,
    format(
        '{} tried many outside hosts or ports, and got through to {}',
        who(run, agent, src_ip), coalesce(host, dest_ip)
    ) AS title,
    ts AS first_ts, detected_ts, detected_ts AS last_ts, count
FROM breakthroughs;
