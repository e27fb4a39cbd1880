-- Which alerts are in one list? The queue is worst and oldest first, and the others newest first.
SELECT *, count(*) OVER () AS total
FROM alerts
WHERE CASE $show
        WHEN 'queue' THEN state <> 'resolved' AND severity <> 'info'
        WHEN 'info' THEN state <> 'resolved' AND severity = 'info'
        WHEN 'resolved' THEN state = 'resolved'
        ELSE true
    END
    AND ($show = 'queue' OR last_ts >= $since AND first_ts < $until)
    AND ($run IS NULL OR run IS NULL OR run = $run
        OR id IN (SELECT alert FROM alert_sightings WHERE run = $run))
ORDER BY
    CASE WHEN $show = 'queue' THEN (severity_rank(severity), snoozed_until IS NOT NULL, state <> 'open') END,
    if($show = 'queue', 1, -1) * epoch_us(first_ts),
    id
LIMIT $rows OFFSET $skip;
