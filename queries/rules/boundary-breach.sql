-- Which runs got through, or may have, to a place that their boundary forbids?
WITH touched AS (
    SELECT DISTINCT run, destination
    FROM contacts
    WHERE seq > $after AND zone <> 'allowed' AND verdict IN ('allowed', 'unknown')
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
    first_ts,
    last_ts,
    bytes_out AS bytes,
    greatest(connections, least(reports, 1)) AS count
FROM contacts AS c
SEMI JOIN touched AS t ON c.destination = t.destination AND c.run IS NOT DISTINCT FROM t.run
WHERE zone <> 'allowed' AND verdict IN ('allowed', 'unknown') AND service IS NULL;
