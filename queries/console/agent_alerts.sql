-- Which alerts is an agent in, and since when? The gravest come first.
SELECT
    id, alerts.rule, state, resolution,
    arg_min(s.severity, severity_rank(s.severity)) AS severity,
    arg_min(s.title, (severity_rank(s.severity), s.first_ts)) AS title,
    arg_min(coalesce(s.detected_ts, s.first_ts), (severity_rank(s.severity), s.first_ts)) AS ts,
    count(*) OVER () AS total
FROM alert_sightings AS s
JOIN alerts ON id = alert
WHERE s.run = $run AND s.agent = $agent
    AND (alerts.rule <> 'new-destination' OR alerts.agent = $agent)  -- only what it found itself
GROUP BY id, alerts.rule, state, resolution
ORDER BY min(severity_rank(s.severity)), ts, id
LIMIT $rows;
