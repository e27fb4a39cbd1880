-- Which rows need wait no longer, since their target answers or the monitor has restarted?
UPDATE outbox SET next_try = $now
WHERE state = 'waiting' AND next_try > $now AND target = coalesce($target, target);
