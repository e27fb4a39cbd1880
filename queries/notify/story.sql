-- What else is unresolved about this agent, worst first?
SELECT id, severity, title, count(*) OVER () AS total
FROM alerts
WHERE state <> 'resolved' AND id <> $alert AND (
    (run IS NOT DISTINCT FROM $run AND agent = $agent)
    OR id IN (
        SELECT alert FROM alert_sightings WHERE run IS NOT DISTINCT FROM $run AND agent = $agent
    )
)
ORDER BY severity_rank(severity), first_ts, id
LIMIT $most;
