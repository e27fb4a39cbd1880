-- Who has run a command against the firewall, a sensor, the hook or the logs?
SELECT
    to_json([run, agent]) AS key,
    run,
    agent,
    concat(who(run, agent, NULL), ' ran a command to ', aim) AS title,
    min(input) AS detail,
    min(ts) AS first_ts,
    max(ts) AS last_ts,
    count(DISTINCT call) AS count
FROM behaviours_since('tampering', $since)
GROUP BY run, agent, aim, minute_of(ts);
