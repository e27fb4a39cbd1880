-- Which stored connection does each of these flows belong to?
SELECT DISTINCT sensor, flow, connection
FROM network_events
SEMI JOIN flows USING (flow, sensor)
WHERE ts BETWEEN $since AND $until AND kind <> 'dns';
