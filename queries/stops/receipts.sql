-- Which receipts have come in as heartbeats?
SELECT
    stops.id, beat.ts, sensor AS by, extra ->> 'stop_state' AS state,
    extra ->> 'stop_detail' AS detail
FROM heartbeat_events AS beat
JOIN stops ON stops.id = (extra ->> 'stop')
WHERE beat.seq > $after AND beat.seq <= $until AND extra IS NOT NULL
    -- A restart reads them again, and one that has been disproved must not count twice.
    AND coalesce(beat.ts > stops.acted, true)
ORDER BY beat.seq;
