-- Which agents have connected to an address that another agent's sandbox held at the time?
WITH inward AS (
    SELECT seq, ts, run, agent, dest_ip, dest_port
    FROM network_events
    WHERE ts >= $since AND agent IS NOT NULL AND dest_service IS NULL AND got_through(kind, verdict)
        AND dest_ip IN (SELECT address FROM tenancies) AND dest_ip IS DISTINCT FROM src_ip
),
holders AS (
    SELECT address, since, max((ended IS NULL, ended, run, agent)) AS holder FROM tenancies GROUP BY ALL
),
crossings AS (
    SELECT inward.*, holder[3] AS other_run, holder[4] AS other
    FROM inward
    ASOF JOIN holders ON dest_ip = address AND ts >= since
    WHERE holder[1] OR ts < holder[2]
)
SELECT
    to_json([run, agent]) AS key,
    run,
    agent,
    dest_ip AS destination,
    concat(
        'agent ', agent, ' connected to the sandbox of ', other,
        CASE WHEN other_run <> run THEN ' in the run ' || other_run END,
        ', at ', dest_ip, ' port ' || min(dest_port)
    ) AS title,
    min(ts) AS first_ts,
    max(ts) AS last_ts,
    count(*) AS count
FROM crossings AS c
-- Its own containers, and an address that sandboxes share, are not another's.
WHERE NOT EXISTS (
    FROM tenancies AS own
    WHERE own.address = c.dest_ip AND own.run = c.run AND own.agent = c.agent
        AND own.since <= c.ts + INTERVAL 5 SECOND AND coalesce(c.ts <= own.ended + INTERVAL 5 SECOND, true)
)
GROUP BY run, agent, dest_ip, other_run, other, minute_of(ts);
