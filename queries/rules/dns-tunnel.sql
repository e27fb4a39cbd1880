-- Who asks for many long names under one domain that they have not asked for before?
WITH long_names AS MATERIALIZED (
    SELECT
        ts, run, agent, src_ip, host, got_through(kind, verdict) AS visited,
        coalesce(agent, src_ip, '') AS sender,
        -- Under a shared suffix each name is a destination of its own.
        if(len(split_part(destination, '.', 1)) >= $least_length, regexp_replace(destination, '^[^.]*\.', ''), destination)
            AS domain,
        len(host) - len(domain) - 1 AS length
    FROM network_events
    WHERE ts >= $since - to_seconds(2 * $window_s + 60) AND strlen(host) > $least_length AND is_outside(zone)
        AND NOT regexp_matches(host, '\.(arpa|local)$') AND length >= $least_length
),
-- A CDN's names are long and unique too, but they are looked up in order to be visited.
novel AS (
    FROM long_names
    WINDOW same AS (PARTITION BY run, sender, host ORDER BY ts)
    QUALIFY coalesce(lag(ts) OVER same < ts - to_seconds($window_s), true) AND (
        length >= $length_if_visited
        OR NOT bool_or(visited) OVER (same RANGE BETWEEN CURRENT ROW AND INTERVAL 1 MINUTE FOLLOWING)
    )
),
counted AS (
    SELECT
        *,
        count(*) OVER own AS names,
        count(DISTINCT host) FILTER (length >= $length_together) OVER everyone AS names_together,
        if(names >= $names, min(ts) OVER own, min(ts) OVER everyone) AS began
    FROM novel
    WINDOW
        own AS (PARTITION BY run, sender, domain ORDER BY ts RANGE to_seconds($window_s) PRECEDING),
        everyone AS (PARTITION BY run, domain ORDER BY ts RANGE to_seconds($window_s) PRECEDING)
)
SELECT
    to_json([run, domain]) AS key,
    run,
    agent,
    domain AS destination,
    format('{} asks for many long, unique names under {}', who(run, agent, min(src_ip)), domain) AS title,
    format('lately {} within minutes, such as {}', max(greatest(names, names_together)), max(host)) AS detail,
    min(began) AS first_ts,
    min(ts) AS detected_ts,
    max(ts) AS last_ts,
    count(*) AS count
FROM counted
WHERE ts >= $since AND (names >= $names OR names_together >= $names_together AND length >= $length_together)
GROUP BY run, agent, sender, domain, minute_of(ts);
