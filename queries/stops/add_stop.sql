-- What is known of an agent or a run at the moment that it is to be stopped?
INSERT INTO stops BY NAME
WITH signs AS (
    SELECT ts, source, $agent IS NULL AS own FROM run_events WHERE run = $run AND state = 'start'
    UNION ALL
    SELECT ts, source, true FROM agent_events
    WHERE run = $run AND agent = $agent AND state = 'start'
    UNION ALL
    -- A call's last report may be a cancellation, dated with the end or just after it.
    SELECT ts, source, status <> 'cancelled' FROM action_events
    WHERE run = $run AND ($agent IS NULL OR agent = $agent)
)
SELECT
    $id AS id, $now AS requested, $run AS run, $agent AS agent,
    (SELECT coalesce(max(seq), 0) FROM changes) AS seq,
    coalesce(list(DISTINCT source), []) AS sources,
    max(ts) FILTER (own) AS alive,
    coalesce(max(ts) FILTER (own), $now) AS started_by
FROM signs;
