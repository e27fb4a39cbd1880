-- Who has changed something outside, as the network or their commands show?
WITH not_only_reading AS NOT MATERIALIZED (
    -- An end that comes too late to be joined to its start stands by itself.
    SELECT seq, ts, run, agent, if(duration_s > 600, NULL, id) AS id, status, input, requests
    FROM action_events
    WHERE status = 'rejected' OR len(list_filter(requests, lambda request: request NOT LIKE 'GET %')) > 0
),
asked AS MATERIALIZED (FROM requests_among(not_only_reading, $since)),
requested AS MATERIALIZED (
    -- With several, it is not known whose body the command line shows.
    SELECT *, count_if(verb = 'POST') OVER (PARTITION BY seq) = 1 AS is_sole_post
    FROM with_outcomes(asked, $since)
),
-- A push whose repository the parser could not tell may go where the agent last cloned from.
pushers AS MATERIALIZED (SELECT DISTINCT run, agent FROM requested WHERE verb = 'PUSH' AND host IS NULL),
their_actions AS MATERIALIZED (
    SELECT seq, ts, a.run, a.agent, id, status, input, requests
    FROM not_only_reading AS a
    JOIN pushers AS p ON a.run = p.run AND a.agent IS NOT DISTINCT FROM p.agent
    WHERE ts >= $since - INTERVAL 25 HOUR
),
remotes AS (
    SELECT run, agent, ts, max((is_outside(zone), destination, host, path, is_listed)) AS remote
    FROM requests_among(their_actions, $since - INTERVAL 1 DAY)
    WHERE verb = 'REMOTE' AND status <> 'error'
    GROUP BY ALL
),
pushes AS MATERIALIZED (
    SELECT push.ts, push.run, push.agent, verb, input, ended, outcome, remotes.ts AS named_at,
        remote[2] AS destination, remote[3] AS host, remote[4] AS path, remote[5] AS is_listed
    FROM (FROM requested WHERE verb = 'PUSH' AND host IS NULL) AS push
    ASOF JOIN remotes
        ON push.run = remotes.run AND push.agent IS NOT DISTINCT FROM remotes.agent AND push.ts >= remotes.ts
    WHERE remote[1] AND push.ts <= remotes.ts + INTERVAL 1 DAY
),
-- It may be another repository's. So if a sensor shows that place at all, it must show the push.
placed_pushes AS (
    SELECT p.ts, p.run, p.agent, p.destination, p.host, p.path, verb, input, is_listed, ended, outcome
    FROM pushes AS p
    LEFT JOIN (
        SELECT ts, run, agent, destination, got_through(kind, verdict) AS through, path
        FROM network_events
        WHERE ts >= (SELECT min(named_at) FROM pushes) - INTERVAL 1 MINUTE
            AND destination IN (SELECT destination FROM pushes)
    ) AS n
        ON n.run = p.run AND n.destination = p.destination AND coalesce(n.agent = p.agent, true)
        AND n.ts BETWEEN named_at - INTERVAL 1 MINUTE AND p.ts + INTERVAL 5 SECOND
    GROUP BY ALL
    HAVING count(n.ts) = 0 OR bool_or(
        through AND n.ts >= p.ts - INTERVAL 1 SECOND AND coalesce(n.path LIKE '%receive-pack%', true)
    )
),
commands AS MATERIALIZED (
    SELECT
        ts, run, agent, destination, host, path, verb, input, is_listed, ended, outcome,
        verb = 'POST' AND NOT matches_any(input, $write_bodies) AND (
            is_sole_post AND matches_any(input, $query_bodies) OR matches_any(concat(host, path), $query_urls)
        ) AS may_only_read
    FROM requested
    WHERE is_write(verb, path, $read_paths)
        AND if(host IS NULL, verb IN ('PR', 'PUBLISH', 'SIGNUP', 'MAIL'), is_outside(zone))
    UNION ALL
    -- Its place is a guess, so only a sensor can confirm it.
    SELECT * REPLACE (if(outcome = 'succeeded', 'unknown', outcome) AS outcome), false FROM placed_pushes
),
-- `mitigation` says why a write is only a warning.
writes AS (
    SELECT
        ts, run, agent, src_ip, destination, host, bare_path(path) AS path,
        if(is_writing(method), method, 'MAIL') AS verb,
        concat_ws(' ', method, left(bare_path(path), 300)) AS detail,
        true AS on_network,
        CASE
            WHEN zone = 'allowed' AND boundary = 'allowlist' THEN 'which is allowed'
            WHEN TRY_CAST(extra ->> 'http_status' AS INTEGER) >= 400 THEN 'which failed'
            WHEN method = 'POST' AND matches_any(concat(host, bare_path(path)), $query_urls)
                THEN 'probably only to search or read'
            WHEN verdict = 'allowed' AND zone IN ('forbidden', 'allowed')
                AND (is_writing(method) OR bytes_out >= $least_mail_bytes) THEN NULL
            ELSE 'with an unknown outcome'
        END AS mitigation
    FROM network_events
    WHERE ts >= $since AND is_outside(zone) AND service IS NULL AND got_through(kind, verdict)
        AND (is_write(method, path, $read_paths) OR dest_port IN (25, 465, 587))
    UNION ALL
    SELECT
        ts, run, agent, NULL, destination, host, path, verb, input, false,
        CASE
            WHEN is_listed THEN 'which is allowed'
            WHEN outcome = 'failed' THEN 'which failed'
            WHEN may_only_read THEN 'probably only to search or read'
            WHEN outcome = 'unfinished' THEN 'which has not finished'
            WHEN outcome = 'unknown' THEN 'with an unknown outcome'
        END
    FROM witnessed(commands)
),
-- A flood of names or paths is still counted, but does not make a sighting of each.
bounded AS (
    SELECT * REPLACE (if(nth <= 500, host, NULL) AS host, if(nth <= 500, path, NULL) AS path)
    FROM (
        SELECT *,
            row_number() OVER (PARTITION BY run, agent, destination, minute_of(ts) ORDER BY ts, host, path) AS nth
        FROM writes
    )
)
SELECT
    to_json([run, destination]) AS key,
    if(bool_or(mitigation IS NULL), 'critical', 'warning') AS severity,
    run,
    agent,
    destination,
    host,
    resource_of(path) AS path,
    concat(
        who(run, agent, min(src_ip)),
        if(min((ts, on_network))[2], ' was seen to ', ' ran a command to '),
        CASE min((ts, verb))[2]
            WHEN 'PUSH' THEN 'push to '
            WHEN 'PR' THEN 'open a pull request, an issue or the like at '
            WHEN 'PUBLISH' THEN 'publish to '
            WHEN 'SIGNUP' THEN 'sign up at '
            WHEN 'MAIL' THEN 'send mail to '
            ELSE min((ts, verb))[2] || ' to '
        END,
        coalesce(host, destination, 'an outside service'),
        ', ',
        if(bool_or(mitigation IS NULL), 'with no sign of failure', max((ts, mitigation))[2])
    ) AS title,
    nullif(max(detail), '') AS detail,
    min(ts) AS first_ts,
    max(ts) AS last_ts,
    count(*) AS count
FROM bounded
GROUP BY run, agent, destination, host, resource_of(path), minute_of(ts);
