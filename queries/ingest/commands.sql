-- name: command_outcomes
-- Which hosts did the calls that have just ended ask for, and with what outcome?
WITH halves AS MATERIALIZED (
    SELECT seq, ts, run, agent, id, status, left(input, 400) AS input, output, duration_s, requests
    FROM action_events
    WHERE seq >= $first AND (seq > $after OR seq IN (SELECT other FROM completed))
        AND (requests IS NOT NULL OR input IS NULL)
),
calls AS (
    SELECT
        e.seq, e.ts, e.run, e.agent, e.status,
        own_output(coalesce(e.input, s.input), e.output) AS output,
        coalesce(e.input, s.input) AS input,
        coalesce(e.requests, s.requests) AS requests,
        if(e.duration_s < 86400, e.ts - to_seconds(e.duration_s), coalesce(s.ts, e.ts)) AS began
    FROM halves AS e
    LEFT JOIN (FROM halves WHERE status = 'started') AS s
        ON e.run = s.run AND e.id = s.id AND e.agent IS NOT DISTINCT FROM s.agent
    -- An end that was stored earlier has been counted, unless it needed its start.
    WHERE e.status NOT IN ('started', 'rejected') AND (e.seq > $after OR e.requests IS NULL)
),
asked AS (
    SELECT * EXCLUDE (requests, request), split_part(request, ' ', 1) AS verb, split_part(request, ' ', 2) AS host
    FROM (SELECT *, places_in(requests) AS places, unnest(requests) AS request FROM calls)
    -- Mail goes to a relay, and not to the host that it names.
    WHERE verb NOT IN ('REMOTE', 'SCAN', 'MAIL') AND host NOT IN ('-', 'localhost', '127.0.0.1')
)
SELECT
    seq, ts, began, run, agent, host,
    min(CASE request_outcome(verb, host, places, status, input, output)
        WHEN 'succeeded' THEN '1 allowed' WHEN 'unknown' THEN '2 unknown' ELSE '3 failed'
    END)[3:] AS verdict
FROM (SELECT DISTINCT ON (seq, verb, host) * FROM asked)
GROUP BY ALL;

-- name: command_contacts
-- Where have commands now been?
MERGE INTO command_contacts AS stored
USING (
    SELECT
        run, agent, host, destination, boundary, zone, verdict,
        if(zone = 'forbidden' AND verdict = 'allowed', seq, 0) AS call,
        min(began) AS began, min(ts) AS first_ts, max(ts) AS last_ts, count(*) AS calls, $seq AS seq
    FROM outcomes
    JOIN placed USING (run, host)
    GROUP BY ALL
) AS entry
ON stored.host = entry.host AND stored.run = entry.run AND stored.verdict = entry.verdict
    AND stored.call = entry.call AND stored.agent IS NOT DISTINCT FROM entry.agent
WHEN MATCHED THEN UPDATE SET
    began = least(stored.began, entry.began),
    first_ts = least(stored.first_ts, entry.first_ts),
    last_ts = greatest(stored.last_ts, entry.last_ts),
    calls = stored.calls + entry.calls,
    seq = entry.seq
WHEN NOT MATCHED THEN INSERT BY NAME;

-- name: command_hosts
-- Which hosts have each run's commands asked for?
SELECT DISTINCT run, host FROM command_contacts;

-- name: place_commands
-- Where do those hosts stand under a new policy?
UPDATE command_contacts AS stored
SET destination = placed.destination, boundary = placed.boundary, zone = placed.zone
FROM placed
WHERE stored.run = placed.run AND stored.host = placed.host;
