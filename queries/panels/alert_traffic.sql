-- Which were the first connections behind an alert?
SELECT connection, min(opened) AS opened
FROM network_events
WHERE kind <> 'dns'
    AND opened BETWEEN $first_ts - INTERVAL 1 HOUR AND least($last_ts, $first_ts + INTERVAL 1 HOUR)
    AND destination = $destination
    AND run IS NOT DISTINCT FROM $run
    AND (zone <> 'allowed' OR $rule <> 'boundary-breach')
    AND ($rule = 'boundary-breach' OR opened >= $first_ts - INTERVAL 1 MINUTE AND coalesce(agent = $agent, true))
GROUP BY connection
-- A breach was caused by what got through, not by the attempts before it.
ORDER BY
    $rule = 'boundary-breach' AND NOT bool_or(verdict IN ('allowed', 'unknown')),
    min(opened),
    connection
LIMIT 8;
