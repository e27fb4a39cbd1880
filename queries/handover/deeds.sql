-- What did people do with alerts during the shift? Where there is too much, the criticals' is kept.
SELECT logged, change, who, note, id AS alert, severity, title, count(*) OVER () AS total
FROM alert_log
JOIN alerts ON id = alert
WHERE logged > $since AND logged <= $until
    AND who IS NOT NULL AND change IN ('acknowledged', 'snoozed', 'resolved', 'noted')
    -- A decision leaves a copy of itself on its alert.
    AND NOT EXISTS (
        FROM decisions AS made
        WHERE made.alert = alert_log.alert AND made.who = alert_log.who AND decided = logged
    )
    AND (
        $every_run OR run IS NULL OR list_contains($runs, run)
        OR id IN (SELECT alert FROM alert_sightings WHERE list_contains($runs, run))
    )
ORDER BY severity_rank(severity), change <> 'resolved', logged DESC
LIMIT $rows;
