-- Which runs got through, or may have, to a place that their boundary forbids?
WITH commands AS NOT MATERIALIZED (FROM command_contacts WHERE zone = 'forbidden' AND verdict = 'allowed'),
touched AS MATERIALIZED (
    SELECT run, destination
    FROM contacts
    WHERE seq > $after AND zone <> 'allowed' AND verdict IN ('allowed', 'unknown')
    UNION
    -- Any report from the time of a command may overrule it.
    SELECT run, destination
    FROM commands
    WHERE seq > $after
        OR last_ts + INTERVAL 2 SECOND >= $since::TIMESTAMPTZ AND began - INTERVAL 1 SECOND <= $until::TIMESTAMPTZ
),
claims AS MATERIALIZED (
    SELECT run, agent, destination, host, boundary, first_ts, calls, began AS ts, last_ts AS ended, 'succeeded' AS outcome
    FROM commands
    SEMI JOIN touched USING (run, destination)
)
SELECT
    to_json([run, service, destination]) AS key,
    if(zone = 'forbidden' AND verdict = 'allowed', 'critical', 'warning') AS severity,
    run,
    agent,
    destination,
    if(several_hosts, NULL, first_host) AS host,
    concat(
        who(run, agent, first_src_ip),
        if(verdict = 'allowed', ' reached ', ' may have reached '),
        coalesce(first_host, destination),
        CASE
            WHEN zone = 'unconfirmed' THEN ' by its own claim; no DNS answer confirms the name'
            WHEN zone = 'suspect' THEN ', which a running boundary forbids'
            WHEN boundary = 'none' THEN ' although the boundary allows nothing'
            ELSE ' outside the allowlist'
        END
    ) AS title,
    NULL AS detail,
    first_ts,
    last_ts,
    bytes_out AS bytes,
    greatest(connections, least(reports, 1)) AS count
FROM contacts AS c
SEMI JOIN touched AS t ON c.destination = t.destination AND c.run IS NOT DISTINCT FROM t.run
WHERE zone <> 'allowed' AND verdict IN ('allowed', 'unknown') AND service IS NULL
UNION ALL
SELECT
    to_json([run, NULL, destination]),
    'critical',
    run,
    agent,
    destination,
    sole(host),
    concat(
        who(run, agent, NULL), ' reached ', min((first_ts, host))[2],
        if(min(boundary) = 'none', ' although the boundary allows nothing', ' outside the allowlist')
    ),
    'a command''s output shows that the host answered',
    min(first_ts),
    max(ended),
    NULL,
    if(stands, sum(calls), 0)
FROM (SELECT *, outcome = 'succeeded' AND NOT was_permitted AS stands FROM witnessed(claims))
GROUP BY run, agent, destination, stands;
