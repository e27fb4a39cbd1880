-- Which stored connections could be the ones that another sensor now reports?
WITH stored AS MATERIALIZED (
    SELECT
        connection, src_ip, src_port, witness_of(sensor, format, vantage) AS sensor,
        epoch_us(opened) // $slot_length AS slot
    FROM network_events
    WHERE opened BETWEEN $since AND $until AND kind <> 'dns'
),
slots AS (
    SELECT DISTINCT src_ip, sensor, slot + step AS slot FROM sighted, (VALUES (-1), (0), (1)) t (step)
)
SELECT connection FROM stored JOIN slots USING (src_ip, slot) WHERE stored.sensor <> slots.sensor
UNION
SELECT connection
FROM stored
JOIN (SELECT DISTINCT src_ip, src_port, sensor FROM sighted) AS sockets USING (src_ip, src_port)
WHERE stored.sensor <> sockets.sensor;
