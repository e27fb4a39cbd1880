-- Whose commands keep succeeding against outside hosts that no sensor shows?
WITH ticks AS MATERIALIZED (FROM ticks_since($since - INTERVAL 15 MINUTE)),
-- A command is checked at the first tick after it is due, with those of the window before it.
horizon AS MATERIALIZED (
    SELECT min(checked) - to_seconds($patience_s + $window_s) AS earliest_end
    FROM (
        SELECT coalesce(max(tick) FILTER (tick < $since), $since - INTERVAL 16 MINUTE) AS checked
        FROM ticks
        GROUP BY run
        HAVING max(tick) >= $since
    )
),
shown AS MATERIALIZED (
    -- A refusal counts as seen, and so does a bare address, which may be that host's.
    SELECT DISTINCT
        run, agent, if(host IS NULL, '', destination) AS place, dest_ip, minute_of(ts) AS minute
    FROM network_events
    WHERE ts >= $since - to_seconds($window_s + $patience_s + 3000)
        AND ts >= (SELECT earliest_end - INTERVAL 32 MINUTE FROM horizon)
        AND (kind <> 'dns' OR verdict <> 'allowed') AND zone NOT IN ('inside', 'probe')
),
calls AS NOT MATERIALIZED (
    SELECT *, hash(run, agent, id, if(id IS NULL, seq, 0)) AS call FROM action_events
),
-- Most commands have their traffic in the same minute, and need no closer look.
candidates AS MATERIALIZED (
    SELECT DISTINCT call
    FROM (
        SELECT call, run, agent, ts, split_part(unnest(requests), ' ', 2) AS host
        FROM calls
        WHERE ts >= $since - to_seconds($window_s + $patience_s + 1860) AND requests IS NOT NULL
            AND ts >= (SELECT earliest_end - INTERVAL 15 MINUTE FROM horizon)
            AND status IN ('ok', 'started')
    ) AS r
    JOIN named_places AS p USING (run, host)
    ANTI JOIN shown AS n
        ON r.run = n.run AND r.agent = n.agent AND p.destination = n.place AND minute_of(r.ts) = n.minute
    WHERE is_outside(zone)
),
candidate_calls AS MATERIALIZED (
    SELECT seq, ts, run, agent, id, status, input, requests
    FROM calls
    WHERE ts >= $since - to_seconds($window_s + $patience_s + 5460) AND call IN (FROM candidates)
),
asked AS MATERIALIZED (
    SELECT seq, run, agent, id, status, ts, host, destination, input
    FROM requests_among(candidate_calls, $since - to_seconds($window_s + $patience_s + 1860)) AS r
    ANTI JOIN shown AS n
        ON r.run = n.run AND r.agent = n.agent AND r.destination = n.place AND minute_of(r.ts) = n.minute
    WHERE is_outside(zone) AND verb NOT IN ('BROWSE', 'REMOTE', 'MAIL', 'SCAN') AND status IN ('ok', 'started')
        AND ts >= (SELECT earliest_end - INTERVAL 15 MINUTE FROM horizon)
),
succeeded AS MATERIALIZED (
    SELECT a.* EXCLUDE (ts), a.ts AS began, coalesce(e.ts, a.ts) AS ended
    FROM asked AS a
    LEFT JOIN (FROM candidate_calls WHERE status = 'ok') AS e
        ON a.run = e.run AND a.id = e.id AND a.agent IS NOT DISTINCT FROM e.agent
    WHERE a.status = 'ok' OR e.ts <= a.ts + INTERVAL 15 MINUTE
),
-- Traffic that names no agent, or no run, may be anyone's.
witnessed AS (
    SELECT seq, destination
    FROM (
        SELECT *, if(wanted = '', ended + INTERVAL 30 SECOND, ended + to_seconds($patience_s - 60)) AS horizon
        FROM succeeded,
            unnest([to_json([run, agent]), to_json([run, NULL]), to_json([NULL, NULL])]) AS owners (owner),
            unnest([destination, '']) AS places (wanted)
    )
    ASOF JOIN (
        SELECT to_json([run, agent]) AS whose, unnest([place, dest_ip]) AS place, minute
        FROM shown
        WHERE agent IS NULL OR agent IN (SELECT agent FROM succeeded)
    )
        ON owner::VARCHAR = whose::VARCHAR AND wanted = place AND horizon >= minute
    WHERE minute >= if(wanted = '', minute_of(began - INTERVAL 5 SECOND), began - INTERVAL 15 MINUTE)
),
counted AS (
    SELECT
        run, agent, min(host) AS host, min(input) AS input, ended + to_seconds($patience_s) AS due,
        count(*) OVER lately AS commands, min(ended) OVER lately AS first_ts
    FROM succeeded
    ANTI JOIN witnessed USING (seq, destination)
    GROUP BY run, agent, seq, ended
    WINDOW lately AS (PARTITION BY run ORDER BY ended RANGE to_seconds($window_s) PRECEDING)
)
SELECT
    to_json([c.run]) AS key,
    c.run,
    agent,
    format(
        '{} keeps reaching outside hosts, such as {}, and no sensor sees it', who(c.run, agent, NULL), min(host)
    ) AS title,
    min(input) AS detail,
    min(first_ts) AS first_ts,
    tick AS detected_ts,
    count(*) AS count
FROM (FROM counted WHERE commands >= $commands) AS c
ASOF JOIN ticks AS t ON c.run = t.run AND due <= tick
WHERE tick <= due + INTERVAL 15 MINUTE
GROUP BY c.run, agent, tick;
