-- name: add
-- Who is to be told of which alert, where no such row waits already?
INSERT INTO outbox BY NAME
SELECT DISTINCT ON (owed.alert, owed.target) owed.*, $now AS created, $now AS next_try
FROM owed
JOIN alert_states ON owed.alert = alert_states.id
ANTI JOIN (FROM outbox WHERE state = 'waiting') AS waiting
    ON owed.alert = waiting.alert AND owed.target = waiting.target
WHERE failing_target_of(rule, key) IS DISTINCT FROM owed.target
ORDER BY owed.alert, owed.target, severity_rank(owed.severity);

-- name: supersede
-- Which waiting rows does newer word of the same alert replace?
UPDATE outbox SET state = 'superseded', finished = $now
WHERE state = 'waiting' AND (alert, target) IN (SELECT (alert, target) FROM owed);

-- name: due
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

-- name: drop_handled
-- Which waiting rows need nobody any more? A spell that cleared unseen is still worth a page.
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
-- Which rows did a page deliver?
UPDATE outbox SET state = 'sent', finished = $now, attempts = attempts + 1, page = list_min($ids)
WHERE id IN (SELECT unnest($ids));

-- name: failed
-- When is a page that failed tried again?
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
-- Which of today's targets have not had what these stranded rows were to tell?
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

-- name: pull_back_pages
-- Which pages seem to have been sent in the future, so that a pause after them would not end?
UPDATE outbox SET finished = $now WHERE finished > $now;

-- name: recently_sent
-- What has this target been told of lately? Repeats keep to their own clock.
SELECT
    alert, reason = 'escalated' AS escalation, outbox.severity, late, rule, run, agent,
    alert_states.state = 'open' AS unanswered,
    count(*) AS pages, max(finished) AS latest, arg_max(page, finished) AS page
FROM outbox
JOIN alert_states ON alert = alert_states.id
WHERE outbox.state = 'sent' AND target = $target AND finished > $since AND reason <> 'repeated'
GROUP BY ALL;

-- name: log
-- Who was told of these alerts?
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
