-- Which alerts need a person? Those of no run concern every run.
SELECT *, count(*) OVER () AS total
FROM alerts
WHERE state <> 'resolved' AND severity <> 'info'
    AND ($run IS NULL OR run = $run OR run IS NULL OR id IN (SELECT alert FROM alert_sightings WHERE run = $run))
-- One of each agent's alerts comes before any agent's second, so that a flood buries nobody else.
ORDER BY
    severity_rank(severity),
    snoozed_until IS NOT NULL,
    state <> 'open',
    row_number() OVER (PARTITION BY severity, state, rule, run, agent ORDER BY first_ts DESC, id) > 3,
    first_ts DESC,
    id
LIMIT $rows;
