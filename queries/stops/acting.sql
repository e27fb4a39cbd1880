-- Which agents and runs have acted since they were taken to have ended? Their stops stand again.
WITH over AS (
    SELECT
        id, run, agent, ended,
        if(was_over, greatest(ended, requested), ended) + to_seconds($grace_s) AS quiet_from
    FROM stops
    WHERE confirmed IS NOT NULL AND closed IS NULL AND requested > $since
),
deeds AS (
    SELECT run, agent, ts FROM action_events WHERE seq > $after AND status <> 'cancelled'
    UNION ALL
    SELECT run, agent, coalesce(opened, ts) FROM network_events
    WHERE seq > $after AND agent IS NOT NULL
),
starts AS (
    SELECT run, NULL AS agent, ts FROM run_events WHERE state = 'start'
    UNION ALL
    SELECT run, agent, ts FROM agent_events WHERE state = 'start'
),
found AS (
    SELECT over.id, max(deeds.ts) AS acted
    FROM over
    JOIN deeds ON deeds.run = over.run AND deeds.ts > quiet_from
    WHERE (over.agent IS NULL OR deeds.agent = over.agent)
        -- After a new start, of itself or of its run, it is another of the same name.
        AND NOT EXISTS (
            FROM starts
            WHERE starts.run = over.run AND (starts.agent IS NULL OR starts.agent = over.agent)
                AND starts.ts > over.ended AND starts.ts <= deeds.ts
        )
    GROUP BY over.id
)
UPDATE stops
SET acted = found.acted, alive = found.acted, confirmed = NULL, confirmed_by = NULL, ended = NULL,
    was_over = false
FROM found
WHERE stops.id = found.id
RETURNING stops.id;
