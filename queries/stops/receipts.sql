-- Which receipts have come in as heartbeats?
SELECT stops.id, sensor AS by, extra ->> 'stop_state' AS state, extra ->> 'stop_detail' AS detail
FROM heartbeat_events AS beat
JOIN stops ON stops.id = (extra ->> 'stop')
WHERE beat.seq > $after AND beat.seq <= $until AND extra IS NOT NULL
ORDER BY beat.seq;
