-- Which stored connections do these flows belong to, and how far had each come?
SELECT
    sensor,
    flow,
    connection,
    epoch_us(min(ts)) AS first,
    epoch_us(max(greatest(ts, end_ts))) AS last,
    coalesce(max(bytes_out), 0) AS sent
FROM network_events
SEMI JOIN flows USING (flow, sensor)
WHERE ts BETWEEN $since AND $until AND kind <> 'dns'
GROUP BY sensor, flow, connection;
