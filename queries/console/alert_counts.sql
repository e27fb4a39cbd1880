-- How many alerts are in each list? No time range hides one that needs a person.
SELECT
    count(*) FILTER (state <> 'resolved' AND severity <> 'info') AS queue,
    count(*) FILTER (in_range AND state <> 'resolved' AND severity = 'info') AS info,
    count(*) FILTER (in_range AND state = 'resolved') AS resolved,
    count(*) FILTER (in_range) AS "all"
FROM (SELECT *, last_ts >= $since AND first_ts < $until AS in_range FROM alerts)
WHERE $run IS NULL OR run IS NULL OR run = $run
    OR id IN (SELECT alert FROM alert_sightings WHERE run = $run);
