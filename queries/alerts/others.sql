-- What else has this alert's agent set off, in order of time? If it is much, the gravest are kept.
FROM (
    SELECT
        id, alerts.rule, state, resolution,
        unnest(min({
            'rank': severity_rank(s.severity), 'first_ts': s.first_ts, 'severity': s.severity,
            'title': s.title
        }))
    FROM alert_sightings AS s
    JOIN alerts ON id = alert
    WHERE s.run = $run AND s.agent = $agent AND id <> $id
    GROUP BY ALL
    ORDER BY alerts.rule = 'new-destination', min(severity_rank(s.severity)), min(s.first_ts) DESC, id
    LIMIT $rows
)
SELECT * EXCLUDE (rank)
ORDER BY first_ts, id;
