-- Who keeps sending to a destination that few others use?
WITH by_minute AS (
    SELECT
        s.run, agent, sender, s.destination, min(src_ip) AS src_ip, sole(host) AS host,
        minute_of(moment) AS minute, min(moment) AS first_ts, max(moment) AS last_ts,
        sum(greatest(0, bytes - $request_bytes * new_connections)) AS bytes,
        max(lasted_s) AS lasted_s
    FROM sent_between($since - to_seconds(2 * $window_s + 60), end_of_time()) AS s
    SEMI JOIN little_known($since, $most_agents) AS k
        ON s.run IS NOT DISTINCT FROM k.run AND s.destination = k.destination
    WHERE bytes > $request_bytes * new_connections
    GROUP BY s.run, agent, sender, s.destination, minute
),
summed AS (
    SELECT
        *,
        sum(bytes) OVER period AS total,
        max(bytes) OVER period AS peak,
        min(first_ts) OVER period AS began,
        count(DISTINCT epoch_ms(minute) // 300000) OVER period AS intervals
    FROM by_minute
    WINDOW period AS (PARTITION BY run, sender, destination ORDER BY minute RANGE to_seconds($window_s) PRECEDING)
),
leaks AS MATERIALIZED (
    FROM (
        SELECT *, count(DISTINCT sender) FILTER (4 * total >= $least_bytes) OVER period AS senders
        FROM summed
        WINDOW period AS (PARTITION BY run, destination ORDER BY minute RANGE to_seconds($window_s) PRECEDING)
    )
    WHERE last_ts >= $since AND total >= $least_bytes AND (
        intervals >= $least_spells AND 2 * peak <= total
        -- So much that there is no need to wait and see.
        OR total >= 40 * $least_bytes AND 4 * peak <= total
        -- Some sensors report a connection once, when it ends.
        OR lasted_s >= 300 * $least_spells AND bytes >= $least_bytes
    )
)
SELECT
    to_json([run, destination]) AS key,
    run,
    agent,
    destination,
    host,
    format('{} keeps sending to {}, which few others use', who(run, agent, src_ip), coalesce(host, destination)) AS title,
    format('lately {} in {} minutes', size_of(total), ceil(greatest(lasted_s, epoch(last_ts) - epoch(began)) / 60)::INTEGER) AS detail,
    least(began, last_ts - to_seconds(lasted_s)) AS first_ts,
    last_ts AS detected_ts
FROM leaks
-- In a small run, a few agents that only read there must not hide one that sends.
WHERE is_rare(leaks.run, leaks.destination, leaks.last_ts, $most_agents, if(senders <= 2, 1, 3))
    AND NOT EXISTS (
        FROM sightings AS s
        WHERE s.rule = 'egress-spike' AND s.expected IS NULL AND s.destination = leaks.destination
            AND s.run IS NOT DISTINCT FROM leaks.run AND s.detected_ts BETWEEN leaks.began AND leaks.last_ts
    );
