-- name: clock
-- Up to when have the shift times been dealt with?
SELECT max(reached) FROM handover_clock;

-- name: set_clock
-- Up to when have the shift times now been dealt with?
INSERT INTO handover_clock VALUES ($reached);

-- name: clear_clock
-- What is left of the clock's last position? Nothing.
DELETE FROM handover_clock;

-- name: enqueue
-- Which target is yet to be sent this handover?
INSERT INTO handover_deliveries
SELECT $handover, $target, $label, 'waiting', 0, $now, NULL, NULL
WHERE NOT EXISTS (
    FROM handover_deliveries
    WHERE handover = $handover AND target = $target AND state <> 'readdressed'
);

-- name: pending
-- Which handovers are waiting to be sent, oldest first?
SELECT handover, target, label, attempts, next_try, error, written
FROM handover_deliveries
JOIN handovers ON id = handover
WHERE state = 'waiting'
ORDER BY handover, label;

-- name: update_delivery
-- How did sending this handover to this target go?
UPDATE handover_deliveries
SET state = $state, attempts = $attempts, next_try = $next_try, error = $error,
    finished = CASE WHEN $state <> 'waiting' THEN $now::TIMESTAMPTZ END
WHERE handover = $handover AND target = $target AND state = 'waiting';
