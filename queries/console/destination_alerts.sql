-- Which alerts name a destination, the gravest first?
SELECT *, first_ts AS ts
FROM alerts
WHERE id IN (
    SELECT alert FROM alert_sightings WHERE destination = $destination AND ($run IS NULL OR run = $run)
)
ORDER BY state = 'resolved', severity_rank(severity), first_ts DESC, id
LIMIT $rows;
