-- What has this target been told of lately? Repeats keep to their own clock.
SELECT
    alert, reason = 'escalated' AS escalation, outbox.severity, late, rule, run, agent,
    alert_states.state = 'open' AS unanswered,
    count(*) AS pages, max(finished) AS latest, arg_max(page, finished) AS page
FROM outbox
JOIN alert_states ON alert = alert_states.id
WHERE outbox.state = 'sent' AND target = $target AND finished > $since AND reason <> 'repeated'
GROUP BY ALL;
