-- What else has this alert's agent set off, in order of time? If it is much, the gravest are kept.
FROM (
    SELECT
        id, alerts.rule, state, resolution,
        arg_min(s.severity, severity_rank(s.severity)) AS severity,
        arg_min(s.title, (severity_rank(s.severity), s.first_ts)) AS title,
        min(s.first_ts) AS first_ts
    FROM alert_sightings AS s
    JOIN alerts ON id = alert
    WHERE s.run = $run AND s.agent = $agent AND id <> $id
        AND (alerts.rule <> 'new-destination' OR alerts.agent = $agent)  -- only what it found itself
    GROUP BY id, alerts.rule, state, resolution
    ORDER BY alerts.rule = 'new-destination', min(severity_rank(s.severity)), min(s.first_ts) DESC, id
    LIMIT $rows
)
ORDER BY first_ts, id;
