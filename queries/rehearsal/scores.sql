-- name: alarms
-- Which alerts would have called for a person's attention?
SELECT rule, severity, run, title
FROM alerts
WHERE severity IN ('critical', 'warning')
ORDER BY detected_ts, rule, title

-- name: sightings
-- What did the rules see, and when, in seconds from the start of the runs?
SELECT
    sighting.rule, sighting.severity, alerts.severity AS alert_severity, sighting.run,
    sighting.agent, sighting.destination, sighting.expected,
    epoch(sighting.detected_ts) - $origin AS detected,
    epoch(sighting.last_ts) - $origin AS last
FROM alert_sightings AS sighting
JOIN alerts ON alerts.id = sighting.alert
ORDER BY detected
