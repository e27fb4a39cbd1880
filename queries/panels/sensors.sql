-- When was each sensor last heard from? Those that signed off come last.
SELECT *, count(*) OVER () AS total
FROM sensors
ORDER BY signed_off, last_received DESC, sensor
LIMIT $rows;
