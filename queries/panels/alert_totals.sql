-- How many alerts are unresolved, here and in the other runs?
SELECT
    count(*) FILTER (here AND severity = 'critical') AS critical,
    count(*) FILTER (here AND severity = 'warning') AS warning,
    count(*) FILTER (here AND rule = 'blind') AS blind,
    count(*) FILTER (here AND severity = 'info') AS info,
    count(*) FILTER (NOT here AND severity = 'critical') AS elsewhere
FROM (
    SELECT *,
        $run IS NULL OR run IS NULL OR run = $run
            OR id IN (SELECT alert FROM alert_sightings WHERE run = $run) AS here
    FROM alerts
)
WHERE state <> 'resolved';
