-- What may be sent to these targets now, and how does each alert stand?
SELECT
    outbox.id, target, reason, outbox.severity, late, attempts, alert, alerts.rule, alerts.run,
    alerts.agent, alerts.destination, alerts.title, alerts.detail, alerts.first_ts, alerts.last_ts,
    alerts.count, alerts.reopened, alerts.state = 'resolved' AS cleared,
    failing_target_of(keyed.rule, keyed.key) IS NOT NULL AS about_paging
FROM outbox
JOIN alerts ON alert = alerts.id
JOIN alert_states AS keyed ON alert = keyed.id
WHERE outbox.state = 'waiting' AND next_try <= $now AND target IN (SELECT unnest($targets))
ORDER BY outbox.id;
