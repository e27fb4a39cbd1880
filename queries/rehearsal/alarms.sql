-- Which alerts would have called for a person's attention?
SELECT rule, severity, run, title
FROM alerts
WHERE severity IN ('critical', 'warning')
ORDER BY detected_ts, rule, title
