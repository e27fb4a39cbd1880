-- Which network logs that send no heartbeat have been quiet for a while?
SELECT sensor, last_received
FROM sensors
WHERE last_beat IS NULL AND epoch($now) - epoch(last_received) > $shortest_quiet_s
    AND sensor IN (SELECT sensor FROM coverage);
