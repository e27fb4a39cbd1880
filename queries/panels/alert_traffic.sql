-- Which were the first connections behind an alert, and which action caused each?
SELECT * REPLACE (left(action_input, 600) AS action_input)
FROM connections_between(
    $first_ts - INTERVAL 1 HOUR, least($last_ts, $first_ts + INTERVAL 1 HOUR), $destination
)
WHERE destination = $destination
    AND run IS NOT DISTINCT FROM $run
    AND (zone <> 'allowed' OR $rule <> 'boundary-breach')
    AND ($rule = 'boundary-breach' OR ts >= $first_ts - INTERVAL 1 MINUTE AND coalesce(agent = $agent, true))
ORDER BY ts
LIMIT 8;
