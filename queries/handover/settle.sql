-- How did sending this handover to this target go?
UPDATE handover_deliveries
SET state = $state, attempts = $attempts, next_try = $next_try, error = $error,
    finished = CASE WHEN $state <> 'waiting' THEN $now::TIMESTAMPTZ END
WHERE handover = $handover AND target = $target AND state = 'waiting';
