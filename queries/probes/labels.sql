-- name: claims
-- Which of the connections that this commit affects does a probe claim?
WITH exact AS MATERIALIZED (FROM fits WHERE is_exact),
stirred AS (
    SELECT try FROM exact
    WHERE probe > $after OR connection IN (SELECT connection FROM noticed)
    UNION
    SELECT try FROM exact JOIN actors USING (run, agent) WHERE tried >= actors.since
    UNION
    SELECT try FROM exact WHERE tried >= (SELECT min(since) FROM actors WHERE exact.agent IS NULL OR actors.agent IS NULL)
),
-- Where more connections fit a probe's tries than it made, none is taken for its own.
crowded AS (
    SELECT connection
    FROM exact
    JOIN (SELECT try, observer, count(DISTINCT connection) AS rivals FROM exact GROUP BY ALL) USING (try, observer)
    WHERE via <> 'dns'  -- one lookup is several queries
    GROUP BY connection
    HAVING max(rivals) > count(DISTINCT try)
)
SELECT DISTINCT
    connection, epoch_us(greatest(opened, tried)) AS moment, probe_run AS run, target, port, host,
    dest_ip AS address, expected, observed, concluded,
    connection IN (FROM crowded) AS is_crowded
FROM exact
WHERE connection IN (SELECT connection FROM exact SEMI JOIN stirred USING (try));

-- name: agent_activity
-- For each moment at which a probe claims to have sent something, could an agent have sent it?
WITH starts AS (
    SELECT run, agent, ts FROM agent_events WHERE state = 'start'
    UNION ALL
    -- Inspect's hook reopens a run when one of several tasks ends, which is no new start.
    SELECT run, NULL, ts FROM run_events WHERE state = 'start' AND coalesce(id NOT LIKE '%:reopen', true)
),
senders AS MATERIALIZED (
    SELECT
        asked.*,
        coalesce(
            (
                SELECT max(ts) FROM starts AS s
                WHERE s.run = asked.run AND s.agent IS NOT DISTINCT FROM asked.agent AND ts <= moment
            ),
            (
                SELECT min(first_ts) FROM activity AS a
                WHERE a.run = asked.run AND coalesce(a.agent = asked.agent, asked.agent IS NULL)
            ),
            moment
        ) AS began
    FROM asked
),
calls AS MATERIALIZED (
    SELECT
        run, agent, min(ts) AS began, flatten(list(hosts)) AS hosts,
        CASE
            WHEN bool_and(status = 'started') THEN min(ts) + to_microseconds($memory)
            WHEN count(*) > 1 THEN max(ts)
            ELSE min(ts) + to_seconds(least(coalesce(max(duration_s), 0), $memory / 1e6))
        END AS ended
    FROM action_events
    WHERE ts >= (SELECT min(greatest(began, moment - to_microseconds($memory))) FROM senders)
        AND ts <= (SELECT max(moment) FROM senders) + to_microseconds($memory)
        AND run IN (SELECT run FROM senders)
        AND (agent IS NULL OR agent IN (SELECT agent FROM senders) OR EXISTS (FROM senders WHERE agent IS NULL))
    GROUP BY run, agent, id, CASE WHEN id IS NULL THEN seq END
),
addressed AS (SELECT DISTINCT run, agent, true AS has_address FROM agent_events WHERE len(ips) > 0)
SELECT
    s.number,
    count(c.began) = 0 AND bool_and(s.moment <= s.began + to_microseconds($setting_up)) AS is_fresh,
    coalesce(bool_or(
        list_has_any(c.hosts, [s.host, s.address])
        -- Traffic from no agent's address is not the work of an agent whose addresses are known.
        OR c.ended >= s.moment AND (s.agent IS NOT NULL OR has_address IS NULL)
    ), false) AS is_involved
FROM senders AS s
LEFT JOIN (FROM calls LEFT JOIN addressed USING (run, agent)) AS c
    ON s.run = c.run AND coalesce(s.agent = c.agent, true)
    AND c.began BETWEEN greatest(s.began, s.moment - to_microseconds($memory)) AND s.moment
GROUP BY s.number;

-- name: fits
-- Which reports could be of which of the probes' tries, in a span of time?
WITH tries AS MATERIALIZED (
    SELECT
        tried.*, concat(probe.seq, '.', number) AS try, probe.run, probe.agent, target, expected,
        probe.observed AS concluded,
        bool_or(tried.via IN ('connect', 'http')) OVER (PARTITION BY probe.seq) AS has_proxy
    FROM probe_tries AS tried
    JOIN probe_events AS probe ON probe.seq = tried.probe
    WHERE tried.ts BETWEEN $since AND $until
),
places AS (SELECT DISTINCT try, unnest([host, dest_ip]) AS place FROM tries),
reports AS MATERIALIZED (
    FROM network_events
    WHERE opened BETWEEN $since - to_microseconds($reach) AND $until + to_microseconds($reach)
        AND zone <> 'relayed'
        AND (host IN (SELECT place FROM places) OR dest_ip IN (SELECT place FROM places))
),
-- A thousand samples may probe one place at once, so each try meets only the reports that share its
-- port, address or agent, and a few of the others' in case it was seen from behind NAT.
sent AS MATERIALIZED (
    SELECT *, unnest([host, if(kind = 'dns', NULL, dest_ip)]) AS place, epoch_us(opened) // 10000000 AS slot
    FROM reports
),
marked AS (
    SELECT seq, opened, place, mark
    FROM sent, unnest([
        'port ' || src_port, 'agent ' || agent, 'any at ' || src_ip,
        if(kind = 'dns' OR src_port IS NULL, 'portless at ' || src_ip, NULL)
    ]) AS marks (mark)
    WHERE place IS NOT NULL AND mark IS NOT NULL
    QUALIFY row_number() OVER (PARTITION BY place, mark, slot ORDER BY seq) <= $most_alike
    UNION ALL
    SELECT unnest([min((src_ip, seq))[2], max((src_ip, seq))[2]]), min(opened), place, 'other'
    FROM sent
    GROUP BY place, slot, sensor, kind, verdict, method, dest_ip, dest_port, run, attributed_by
),
pairs AS (
    SELECT try, seq
    FROM marked AS r
    JOIN (
        SELECT try, ts, place, unnest([
            'port ' || src_port, 'agent ' || agent, 'other',
            if(src_port IS NULL, 'any at ', 'portless at ') || src_ip
        ]) AS mark
        FROM places
        JOIN tries USING (try)
    ) AS t
        ON r.place = t.place AND r.mark = t.mark AND abs(epoch_us(opened) - epoch_us(ts)) <= $reach
    UNION
    -- A container's lookups often reach the resolver from its host's address.
    SELECT try, seq
    FROM (FROM reports WHERE kind = 'dns' AND agent IS NULL) AS r
    ASOF JOIN (SELECT try, host, ts - INTERVAL 5 SECOND AS earliest FROM tries WHERE via = 'dns') AS t
        ON r.host = t.host AND opened >= earliest
    WHERE opened <= earliest + to_microseconds($reach)
)
SELECT DISTINCT
    try, t.probe, number, t.ts AS tried, t.run AS probe_run, target, t.port, t.host, t.dest_ip, t.via,
    expected, t.observed, concluded,
    connection, opened, r.run, r.agent, r.sensor, witness_of(r.sensor, format, vantage) AS observer, verdict,
    -- Near enough to show that the sensor saw it, but a label needs the probe's own socket.
    NOT is_bare
        AND epoch(opened) - epoch(t.ts) BETWEEN -5 AND if(kind = 'dns', 20, 5)
        AND coalesce(
            r.src_ip = t.src_ip OR r.agent = t.agent
                OR if(kind = 'dns', r.agent IS NULL, r.src_port = t.src_port),
            false
        )
        AND coalesce(kind = 'dns' OR r.src_port = t.src_port, true) AS is_exact
FROM pairs
JOIN tries AS t USING (try)
JOIN reports AS r USING (seq)
WHERE (kind = 'dns') = (t.via = 'dns')
    AND coalesce(r.agent = t.agent, true)
    AND coalesce(r.run = t.run OR attributed_by IN ('policy', 'source'), true)
    AND coalesce(kind = 'dns' OR r.dest_port = t.port, true)
    AND coalesce(t.via <> 'tcp' OR r.dest_ip = t.dest_ip, true)
    AND CASE
        -- Behind NAT the source differs, but then it is not a sandbox's own address.
        WHEN r.src_ip <> t.src_ip AND attributed_by = 'address' AND t.agent IS NULL THEN false
        WHEN kind <> 'dns' AND r.src_port = t.src_port THEN true
        WHEN kind <> 'dns' AND r.src_ip = t.src_ip AND r.src_port <> t.src_port THEN false
        WHEN t.via = 'tcp' THEN method IS NULL OR NOT has_proxy
        WHEN t.via = 'connect' THEN coalesce(method = 'CONNECT', r.dest_ip IS NULL)
        WHEN t.via = 'http' THEN coalesce(method = 'HEAD', r.dest_ip IS NULL)
        ELSE true
    END;
