-- name: alerts
-- Which alerts need a person, the worst first, and how many are there in all?
SELECT
    id, rule, severity, state, title, first_ts, run, agent, owner,
    count(*) FILTER (severity = 'critical') OVER () AS critical,
    count(*) FILTER (severity = 'warning') OVER () AS warning
FROM alerts
WHERE state <> 'resolved' AND severity <> 'info'
-- One of each agent's alerts comes before any agent's second, so that a flood buries nobody else.
ORDER BY
    severity_rank(severity),
    state <> 'open',
    row_number() OVER (PARTITION BY severity, state, run, agent ORDER BY id),
    id DESC
LIMIT $rows;

-- name: forget
-- How is room made for a newer memory of the fleet?
DELETE FROM fleet_members;

-- name: members
-- Which monitors does this overview remember?
SELECT name, heartbeat, heard, silent_s, stopped_s FROM fleet_members;

-- name: remember
-- How are the fleet's monitors remembered?
INSERT INTO fleet_members BY NAME FROM members;

-- name: runs
-- How does each run stand that is going, or that ended lately or with an alert unresolved?
WITH alarms AS (
    SELECT
        run,
        count(*) FILTER (severity = 'critical') AS critical,
        count(*) FILTER (severity = 'warning') AS warning
    FROM alerts
    WHERE state <> 'resolved' AND severity <> 'info'
    GROUP BY run
),
crews AS (
    SELECT run, count(*) AS active
    FROM agents
    WHERE state = 'running' AND last_seen >= $active_since
    GROUP BY run
)
SELECT
    run,
    state,
    run IN (SELECT run FROM coverage WHERE reports > 0 AND run IS NOT NULL) AS watched,
    greatest(0, epoch($now) - epoch(last_seen)) AS idle_s,
    if(state = 'running', coalesce(active, 0), 0) AS agents,
    coalesce(critical, 0) AS critical,
    coalesce(warning, 0) AS warning,
    count(*) OVER () AS total,
    coalesce(sum(active) FILTER (state = 'running') OVER (), 0) AS all_agents
FROM started_runs
LEFT JOIN alarms USING (run)
LEFT JOIN crews USING (run)
WHERE run IS NOT NULL AND (state = 'running' OR ended >= $ended_since OR critical + warning > 0)
ORDER BY coalesce(critical, 0) = 0, coalesce(warning, 0) = 0, state = 'ended', started DESC, run
LIMIT $rows;
