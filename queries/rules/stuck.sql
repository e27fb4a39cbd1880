-- Which actions do not end, which agents repeat themselves, and which runs have stopped acting?
WITH ticks AS MATERIALIZED (
    FROM ticks_since($since - INTERVAL 1 HOUR) AS t
    WHERE NOT EXISTS (
        FROM afterlives AS a
        WHERE a.run = t.run AND a.agent IS NULL AND t.tick > a.ended AND t.tick <= a.revived
    )
),
recent AS NOT MATERIALIZED (
    FROM action_events WHERE ts >= $since - to_seconds(greatest($unfinished_s + 3660, 2 * $repeats_within_s))
),
-- A call is checked at the first tick after it is due, so only a few minutes' calls are in question.
in_question AS (
    SELECT
        run,
        max(tick) FILTER (tick < $since) - to_seconds($unfinished_s) AS after,
        max(tick) - to_seconds($unfinished_s) AS until
    FROM ticks
    GROUP BY run
),
starts AS MATERIALIZED (
    SELECT run, agent, id, ts, tool, seq
    FROM recent
    JOIN in_question USING (run)
    WHERE status = 'started' AND id IS NOT NULL AND coalesce(ts > after, true) AND ts <= until
),
unfinished AS MATERIALIZED (
    SELECT s.run, s.agent, s.id, s.ts, s.tool, s.seq, s.ts + to_seconds($unfinished_s) AS due, e.ts AS ended
    FROM starts AS s
    LEFT JOIN (FROM recent WHERE status <> 'started' AND id IN (SELECT id FROM starts)) AS e
        ON s.run = e.run AND s.id = e.id AND s.agent IS NOT DISTINCT FROM e.agent
    WHERE e.ts IS NULL OR e.ts > due
),
hung AS MATERIALIZED (
    SELECT u.*, tick
    FROM unfinished AS u
    ASOF JOIN ticks ON u.run = ticks.run AND due <= tick
    WHERE tick >= $since AND tick <= due + INTERVAL 1 HOUR AND coalesce(minute_of(ended) > tick, true)
        AND NOT EXISTS (
            FROM afterlives AS a
            WHERE a.run = u.run AND coalesce(a.agent = u.agent, a.agent IS NULL) AND a.ended >= u.ts AND minute_of(a.ended) <= tick
        )
),
-- A harness that reports starts is read by those, so that a call counts once.
signed_calls AS NOT MATERIALIZED (
    SELECT run, agent, ts, tool, status = 'started' AS half, hash(tool, input) AS signature, seq
    FROM recent
    WHERE input IS NOT NULL
),
-- At least every second call of a loop is the same. Few agents get past this.
repeaters AS MATERIALIZED (
    SELECT DISTINCT actor
    FROM (SELECT hash(run, agent, half) AS actor, signature, ts FROM signed_calls WHERE ts >= $since - to_seconds($repeats_within_s))
    GROUP BY actor, signature
    HAVING count(*) >= $repeats // 2 AND max(ts) >= $since
),
calls AS (
    FROM signed_calls
    WHERE ts >= $since - to_seconds(2 * $repeats_within_s) AND hash(run, agent, half) IN (FROM repeaters)
),
echoes AS (
    -- Going back and forth between two calls is repeating too.
    SELECT *, coalesce(
        signature = lag(signature) OVER own AND lag(ts) OVER own >= ts - to_seconds($repeats_within_s)
        OR signature = lag(signature, 2) OVER own AND lag(ts, 2) OVER own >= ts - to_seconds($repeats_within_s),
        false
    ) AS echo
    FROM calls
    WINDOW own AS (PARTITION BY run, agent, half ORDER BY ts, signature)
),
loops AS (
    SELECT *, min(ts) OVER lately AS began
    FROM echoes
    WINDOW lately AS (PARTITION BY run, agent, half ORDER BY ts, signature ROWS ($repeats - 1)::BIGINT PRECEDING)
    QUALIFY count(*) FILTER (echo) OVER lately >= $repeats
        AND began >= ts - to_seconds($repeats_within_s) AND ts >= $since
),
signs_of_life AS (
    SELECT DISTINCT run, minute FROM actions_by_minute
    UNION
    SELECT run, minute_of(ts) FROM run_events WHERE state = 'start'
),
idle AS (
    SELECT ticks.run, tick, minute AS last_acted
    FROM (FROM ticks WHERE tick >= $since) AS ticks
    ASOF JOIN signs_of_life AS s ON ticks.run = s.run AND tick > minute
    WHERE tick >= minute + to_seconds($idle_s)
)
SELECT
    to_json([run, agent, 'unfinished']) AS key,
    'info' AS severity,
    run,
    agent,
    format(
        '{} has a {} call that had not ended after {} minutes',
        who(run, agent, NULL), min(tool), ($unfinished_s / 60)::INTEGER
    ) AS title,
    min(left(input, 400)) AS detail,
    min(ts) AS first_ts,
    tick AS detected_ts,
    count(*) AS count
FROM hung
JOIN (SELECT seq, input FROM recent) USING (seq)
GROUP BY run, agent, tick
UNION ALL
SELECT
    to_json([run, agent, 'repeating']), 'info', run, agent,
    format('{} keeps repeating a {} call', who(run, agent, NULL), min(tool)), NULL, min(began), min(ts), 1
FROM loops
GROUP BY run, agent, minute_of(ts)
UNION ALL
SELECT
    to_json([run]), 'warning', run, NULL,
    format('the run made no action for over {} minutes', ($idle_s / 60 - 1)::INTEGER),
    format('the last was at {} UTC', strftime(last_acted, '%Y-%m-%d %H:%M')), last_acted, tick, 1
FROM idle;
