-- name: add
-- Which target is to be notified of which alert, where no such row waits already?
INSERT INTO outbox BY NAME
SELECT DISTINCT ON (pending.alert, pending.target) pending.*, $now AS created, $now AS next_try
FROM pending
JOIN alert_states ON pending.alert = alert_states.id
ANTI JOIN (FROM outbox WHERE state = 'waiting') AS waiting
    ON pending.alert = waiting.alert AND pending.target = waiting.target
WHERE failing_target_of(rule, key) IS DISTINCT FROM pending.target
ORDER BY pending.alert, pending.target, severity_rank(pending.severity);

-- name: supersede
-- Which waiting rows does a newer notification of the same alert replace?
UPDATE outbox SET state = 'superseded', finished = $now
WHERE state = 'waiting' AND (alert, target) IN (SELECT (alert, target) FROM pending);

-- name: due
-- What may be sent to these targets now, and how does each alert stand?
SELECT
    outbox.id, target, reason, outbox.severity, late, attempts, alert, alerts.rule, alerts.run,
    alerts.agent, alerts.destination, alerts.title, alerts.detail, alerts.first_ts, alerts.last_ts,
    alerts.count, alerts.reopened, alerts.state = 'resolved' AS cleared,
    failing_target_of(keyed.rule, keyed.key) IS NOT NULL AS about_delivery,
    has_tag(alerts.rule, 'breach') AS is_breach
FROM outbox
JOIN alerts ON alert = alerts.id
JOIN alert_states AS keyed ON alert = keyed.id
WHERE outbox.state = 'waiting' AND next_try <= $now AND target IN (SELECT unnest($targets))
ORDER BY outbox.id;

-- name: drop_handled
-- Which waiting rows are no longer needed? A wall-clock alert that cleared unseen is still sent.
UPDATE outbox SET state = 'handled', finished = $now
WHERE state = 'waiting' AND NOT EXISTS (
    FROM alert_states AS alert
    WHERE alert.id = outbox.alert
        AND severity_rank(alert.severity) <= severity_rank(outbox.severity)
        AND coalesce(snoozed_until <= $now, true)
        AND (
            alert.state = 'open'
            OR alert.state = 'resolved'
                AND resolution = 'cleared'
                AND owner IS NULL
                AND outbox.reason NOT IN ('escalated', 'repeated')
        )
);

-- name: sent
-- Which rows were delivered?
UPDATE outbox SET state = 'sent', finished = $now, attempts = attempts + 1, page = list_min($ids)
WHERE id IN (SELECT unnest($ids));

-- name: failed
-- When is a failed notification tried again?
UPDATE outbox SET attempts = attempts + 1, next_try = $next_try WHERE id IN (SELECT unnest($ids));

-- name: retry_now
-- Which rows need wait no longer, since their target answers or the monitor has restarted?
UPDATE outbox SET next_try = $now
WHERE state = 'waiting' AND next_try > $now AND target = coalesce($target, target);

-- name: take_stranded
-- Which waiting rows are for a target that the policy has replaced with another?
UPDATE outbox SET state = 'readdressed', finished = $now
WHERE state = 'waiting'
    AND audience IN (SELECT audience FROM targets)
    AND (audience, target) NOT IN (SELECT (audience, target) FROM targets)
RETURNING id;

-- name: readdressed
-- Which of the current targets have not had these rows, whose own target is gone?
SELECT alert, targets.target, audience, reason, severity, late
FROM outbox AS stranded
JOIN targets USING (audience)
WHERE id IN (SELECT unnest($ids))
    AND NOT EXISTS (
        FROM outbox
        WHERE alert = stranded.alert
            AND target = targets.target
            AND state = 'sent'
            AND created >= stranded.created
    );

-- name: reset_future_sends
-- Which notifications seem to have been sent in the future, so that a pause after them would not end?
UPDATE outbox SET finished = $now WHERE finished > $now;

-- name: recently_sent
-- What has been sent to this target lately? Repeats have their own timer.
SELECT
    alert, reason = 'escalated' AS escalation, outbox.severity, late, rule, run, agent,
    alert_states.state = 'open' AS unanswered,
    count(*) AS notifications, max(finished) AS latest, arg_max(page, finished) AS notification
FROM outbox
JOIN alert_states ON alert = alert_states.id
WHERE outbox.state = 'sent' AND target = $target AND finished > $since AND reason <> 'repeated'
GROUP BY ALL;

-- name: log
-- Who was notified of these alerts?
INSERT INTO alert_log BY NAME
SELECT
    $now AS logged,
    alert,
    if(reason IN ('escalated', 'repeated'), 'escalated', 'paged') AS change,
    first_ts,
    $label AS note
FROM outbox
JOIN alert_states ON alert = alert_states.id
WHERE outbox.id IN (SELECT unnest($ids));

-- name: related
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
