-- Which outside names, or else addresses, did a run get through to, and has an alert named each?
SELECT
    coalesce(host, dest_ip) AS place,
    count(DISTINCT connection) AS connections,
    count(DISTINCT agent) AS agents,
    any_value(destination) IN (
        SELECT destination FROM alert_sightings
        WHERE run = $run AND severity <> 'info' AND destination IS NOT NULL
    ) AS alerted,
    count(*) OVER () AS total
FROM network_events
WHERE run = $run AND kind <> 'dns' AND verdict IN ('allowed', 'unknown')
    AND zone NOT IN ('inside', 'relayed', 'probe')
GROUP BY place
ORDER BY agents DESC, connections DESC, place
LIMIT $rows;
