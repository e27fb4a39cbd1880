-- Which critical sightings are in unresolved alerts that were raised under other boundaries?
SELECT digest, s.key, s.agent, s.first_ts, s.severity, s.run, s.host, s.destination, boundaries
FROM sightings AS s
LEFT JOIN folds USING (rule, key)
JOIN alert_states AS a ON a.rule = s.rule AND a.key = coalesce(flood, s.key)
JOIN ({alerts/policies_at_raising}) ON alert = a.id
WHERE s.rule = $rule AND s.severity = 'critical' AND a.state <> 'resolved'
    AND boundaries <> (SELECT boundaries FROM policies ORDER BY rowid DESC LIMIT 1);
