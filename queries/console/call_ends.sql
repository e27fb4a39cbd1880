-- How did these calls of one agent end?
SELECT id, ts, status, left(output, $chars) AS output, length(output) > $chars AS cut, duration_s
FROM action_events
WHERE ts >= $since AND run = $run AND agent = $agent AND status <> 'started'
    AND id IN (SELECT unnest($ids));
