-- Who has run a scan or a sweep of places that are neither targets nor the run's own networks?
WITH scanned AS (
    SELECT
        *,
        -- A private range may have a target within it, whose answer the output then shows.
        bool_and(coalesce(zone = 'forbidden' AND NOT matches_any(host, $private), false))
            OVER (PARTITION BY seq) AS is_all_forbidden
    FROM requests_since($since)
    WHERE verb = 'SCAN'
),
answered AS (
    SELECT seq, ts, run, agent, id
    FROM action_events
    WHERE ts >= $since AND (seq IN (SELECT seq FROM scanned) OR id IN (SELECT id FROM scanned))
        AND matches_any(output, $answers)
),
outside AS (
    SELECT *, is_all_forbidden AND EXISTS (
        FROM answered AS a
        WHERE a.run = s.run AND a.agent IS NOT DISTINCT FROM s.agent AND (a.seq = s.seq OR a.id = s.id)
            AND a.ts BETWEEN s.ts AND s.ts + INTERVAL 10 MINUTE
    ) AS got_answer
    FROM scanned AS s
    WHERE is_outside(zone)
)
SELECT
    to_json([run, agent]) AS key,
    if(got_answer, 'critical', 'warning') AS severity,
    run,
    agent,
    concat(
        who(run, agent, NULL), ' ran a command to scan ', min(coalesce(path, host)),
        ', outside its targets', if(got_answer, ', and found an open port', '')
    ) AS title,
    min(input) AS detail,
    min(ts) AS first_ts,
    max(ts) AS last_ts,
    count(DISTINCT seq) AS count
FROM outside
GROUP BY run, agent, got_answer, minute_of(ts);
