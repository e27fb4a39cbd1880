-- When did the runs and agents of these stops start and end?
WITH wanted AS (SELECT DISTINCT run, agent FROM stops WHERE id IN (SELECT unnest($ids)))
SELECT run, NULL AS agent, seq, ts, state, sensor, harness_id
FROM run_events AS mark
WHERE run IN (SELECT run FROM wanted)
    -- Inspect's hook reopens a run when one of several tasks ends, which is then no end of the run.
    AND NOT (state = 'end' AND EXISTS (
        FROM run_events WHERE run = mark.run AND id = regexp_replace(mark.id, ':end$', ':reopen')
            AND state = 'start'
    ))
    AND coalesce(id NOT LIKE '%:reopen', true)
UNION ALL
SELECT run, agent, seq, ts, state, sensor, NULL
FROM agent_events SEMI JOIN wanted USING (run, agent)
-- Nor does a sample start again when the hook learns its sandbox's addresses.
WHERE coalesce(id NOT LIKE '%:sandbox-%', true)
ORDER BY ts, seq;
