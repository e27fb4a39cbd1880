-- How does each sensor stand, and which networks does it say that it watches?
SELECT
    sensor,
    last_received,
    signed_off,
    sensor IN (
        SELECT key ->> 1 FROM alert_states
        WHERE rule = 'blind' AND state <> 'resolved' AND (key ->> 0) LIKE '%silent%' AND (key ->> 1) IS NOT NULL
    ) AS silent,
    source,
    coalesce(try_cast(extra -> 'watch' AS VARCHAR[]), []) AS watches
FROM sensors
LEFT JOIN (
    SELECT sensor, arg_max(extra, ts) AS extra
    FROM heartbeat_events
    WHERE ts >= (SELECT min(last_beat) FROM sensors) - INTERVAL 1 HOUR AND extra LIKE '%"watch"%'
    GROUP BY sensor
) USING (sensor);
