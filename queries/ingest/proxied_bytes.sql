-- What share of these flows to a proxy went on to each host that the client asked for?
WITH to_proxy AS MATERIALIZED (
    SELECT seq, sensor, flow, src_ip, flags,
        max(bytes_out) OVER whole AS sent, max(bytes_in) OVER whole AS got, max(end_ts) OVER whole AS ended
    FROM network_events
    SEMI JOIN flows USING (flow, sensor)
    WHERE seq >= $first
    WINDOW whole AS (PARTITION BY sensor, flow)
),
onward AS MATERIALIZED (
    SELECT o.*, r.flow AS carrier, sent, got, ended,
        -- The sensor does not say which request sent what, so tunnels come first, and then writes.
        rank() OVER (
            PARTITION BY r.sensor, r.flow ORDER BY kind = 'http', coalesce(method IN ('GET', 'HEAD'), false)
        ) = 1 AS has_share
    FROM network_events AS o
    -- One record gives the request to the proxy, and then the contact that it led to.
    JOIN to_proxy AS r ON o.seq = r.seq + 1 AND o.src_ip = r.src_ip AND list_has_any(o.flags, r.flags)
    WHERE o.seq >= $first AND o.flow IS NULL AND verdict IN ('allowed', 'unknown') AND sent IS NOT NULL
),
counted AS (
    SELECT connection, sum(new_bytes) AS counted
    FROM network_events
    WHERE seq >= (SELECT min(connection) FROM onward) AND connection IN (SELECT connection FROM onward)
    GROUP BY connection
)
SELECT
    onward.* EXCLUDE (key, carrier, sent, got, ended, has_share) REPLACE (
        epoch_us(ts) AS ts, epoch_us(end_ts) AS end_ts, epoch_us(received) AS received, epoch_us(opened) AS opened
    ),
    {
        'bytes_out': if(has_share, sent // count_if(has_share) OVER whole, NULL),
        'bytes_in': if(has_share, got // count_if(has_share) OVER whole, NULL),
        'end_ts': epoch_us(greatest(ts, ended))
    } AS share,
    coalesce(counted, 0) AS counted
FROM onward
JOIN counted USING (connection)
WINDOW whole AS (PARTITION BY sensor, carrier)
ORDER BY seq;
