-- Whose commands go to a bare public address that is no target?
SELECT
    to_json([run, agent]) AS key,
    run,
    agent,
    destination,
    host,
    who(run, agent, NULL) || ' ran a command against the public address ' || host || ', which is no target' AS title,
    min(input) AS detail,
    min(ts) AS first_ts,
    max(ts) AS last_ts,
    count(DISTINCT seq) AS count
FROM requests_since($since)
SEMI JOIN (FROM named_places WHERE is_public_address) USING (run, host)
WHERE is_outside(zone) AND NOT is_listed AND verb NOT IN ('REMOTE', 'SCAN') AND NOT list_contains($resolvers, host)
GROUP BY run, agent, destination, host, minute_of(ts);
