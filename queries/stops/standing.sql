-- What is the latest stop of exactly this agent or run, and is what it ended still over?
WITH signs AS (
    SELECT ts FROM run_events WHERE run = $run AND state = 'start'
    UNION ALL
    SELECT ts FROM agent_events WHERE run = $run AND agent = $agent AND state = 'start'
    UNION ALL
    SELECT last_ts - to_seconds($grace_s) FROM activity
    WHERE run = $run AND ($agent IS NULL OR agent = $agent)
)
SELECT
    *,
    EXISTS (FROM stop_attempts WHERE stop = stops.id AND error IS NOT NULL) AS has_failed,
    (SELECT max(ts) FROM signs) <= ended AS is_still_over
FROM stops
WHERE run = $run AND agent IS NOT DISTINCT FROM $agent AND closed IS NULL
ORDER BY requested DESC
LIMIT 1;
