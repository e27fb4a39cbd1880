-- name: pending
-- Is a notification queued, and is anything waiting for its time?
SELECT
    EXISTS (FROM notification_queue WHERE id > (SELECT last_id FROM notification_position)),
    EXISTS (FROM outbox WHERE state = 'waiting') OR EXISTS (FROM escalations);

-- name: queued
-- Which notifications have been queued since the notifier last looked?
SELECT alert, reason, notification_queue.severity, coalesce(late, false) AS late, notification_queue.id
FROM notification_queue
WHERE notification_queue.id > (SELECT last_id FROM notification_position)
ORDER BY notification_queue.id;

-- name: set_position
-- How far has the queue been read?
UPDATE notification_position SET last_id = $last_id;

-- name: start_timers
-- Which criticals now wait for someone to take them?
INSERT INTO escalations
SELECT id, $now, 0
FROM alert_states
WHERE id IN (SELECT unnest($alerts::BIGINT[]))
    AND state = 'open'
    AND severity = 'critical'
    AND id NOT IN (SELECT alert FROM escalations);

-- name: stop_timers
-- Which alerts have been taken, resolved or lowered, or begin their wait again?
DELETE FROM escalations
WHERE alert IN (SELECT unnest($restarted::BIGINT[]))
    OR alert NOT IN (SELECT id FROM alert_states WHERE state = 'open' AND severity = 'critical');

-- name: reset_future_timers
-- Which times lie ahead because the clock was set back, and would hold up an escalation until then?
UPDATE escalations SET latest = $now WHERE latest > $now;

-- name: escalate
-- Which criticals have waited too long? Repeats that are half due join one that is, in one notification.
WITH waited AS (
    SELECT
        alert,
        escalations.count > 0 AS repeats,
        (epoch($now) - epoch(greatest(latest, snoozed_until))) / $after_s AS share
    FROM escalations
    JOIN alert_states ON alert = id
)
UPDATE escalations SET latest = $now, count = count + 1
WHERE alert IN (
    SELECT alert
    FROM waited
    WHERE share >= 1 OR (repeats AND share >= 0.5 AND EXISTS (FROM waited WHERE repeats AND share >= 1))
)
RETURNING alert, count;
