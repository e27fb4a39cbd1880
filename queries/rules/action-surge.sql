-- Which agents, or whole runs, have acted far above their usual pace for three minutes?
WITH recent AS MATERIALIZED (FROM calls_between($since - INTERVAL 2 MINUTE, end_of_time())),
born AS (SELECT run, agent, first_ts AS birth FROM activity),
windows AS MATERIALIZED (
    SELECT
        recent.*, birth,
        sum(calls) OVER lately / 3 AS pace,
        -- One batch of parallel calls is no surge.
        sum(calls) OVER lately - max(calls) OVER lately AS beside_peak,
        min(first_ts) OVER lately AS began
    FROM recent
    JOIN born ON recent.run = born.run AND recent.agent IS NOT DISTINCT FROM born.agent
    WHERE minute >= birth + to_seconds($settling_s - 60)
    WINDOW lately AS (PARTITION BY recent.run, recent.agent ORDER BY minute RANGE INTERVAL 2 MINUTE PRECEDING)
),
crowds AS MATERIALIZED (
    SELECT run, minute, count(*) AS agents, median(pace) AS pace, sum(pace) AS total,
        min(began) AS began, max(last_ts) AS last_ts
    FROM windows
    WHERE minute >= $since
    GROUP BY ALL
    HAVING agents >= 3 AND total >= $least_together
),
fast AS MATERIALIZED (
    FROM windows WHERE minute >= $since AND pace >= $least_pace AND beside_peak >= $least_pace
),
openings AS MATERIALIZED (
    SELECT run, min(minute) AS opening
    FROM actions_by_minute
    WHERE calls > 0 AND run IN (SELECT run FROM fast UNION SELECT run FROM crowds)
    GROUP BY run
),
paces AS (
    SELECT run, minute, calls AS amount
    FROM calls_between((SELECT min(opening) FROM openings), (SELECT max(opening) + INTERVAL 1 HOUR FROM openings))
    JOIN openings USING (run)
    WHERE minute < opening + INTERVAL 1 HOUR
),
usuals AS MATERIALIZED (FROM usual_of(paces)),
-- Some agents are simply quicker than their peers, from their first minutes on.
temperaments AS (
    SELECT c.run, c.agent, median(calls) AS own
    FROM calls_between((SELECT minute_of(min(birth)) FROM fast), (SELECT max(birth) + to_seconds($settling_s) FROM fast)) AS c
    JOIN (SELECT DISTINCT run, agent, birth FROM fast) AS f
        ON c.run = f.run AND c.agent IS NOT DISTINCT FROM f.agent
    WHERE minute < birth + to_seconds($settling_s - 60)
    GROUP BY ALL
)
SELECT
    to_json([fast.run]) AS key,
    fast.run,
    fast.agent,
    format('{} acts far above the usual pace', coalesce('agent ' || fast.agent, 'the run')) AS title,
    format('lately {:.0f} actions a minute; the usual is {:.0f}', pace, usual) AS detail,
    began AS first_ts,
    last_ts AS detected_ts
FROM fast
ASOF JOIN usuals ON fast.run = usuals.run AND last_ts >= known_from
LEFT JOIN temperaments AS t ON fast.run = t.run AND fast.agent IS NOT DISTINCT FROM t.agent
WHERE pace >= $times_usual * greatest(usual, least(coalesce(own, 0), 2 * usual))
UNION ALL
SELECT
    to_json([crowds.run]),
    crowds.run,
    NULL,
    'the whole run acts far above its usual pace',
    format('lately {:.0f} actions a minute from each of {} agents; the usual is {:.0f}', pace, agents, usual),
    began,
    last_ts
FROM crowds
ASOF JOIN usuals ON crowds.run = usuals.run AND last_ts >= known_from
WHERE pace >= $times_usual_together * usual;
