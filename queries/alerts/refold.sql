-- Which problems have joined or left a flood? Each looks only back, so that later ones move none.
WITH problems AS (
    SELECT key, unnest(min({'rank': severity_rank(severity), 'moment': detected_ts, 'run': run, 'agent': agent}))
    FROM sightings
    WHERE rule = $rule
    GROUP BY key
),
counted AS MATERIALIZED (
    SELECT *, row_number() OVER (PARTITION BY run, rank, agent ORDER BY moment, key) AS nth
    FROM problems
),
-- What would be an alert if each agent were alone: its first few problems, and its flood.
units AS (
    SELECT *, row_number() OVER (PARTITION BY run, rank ORDER BY moment, key) AS place
    FROM counted
    WHERE nth <= $most + 1
),
crowded AS (
    SELECT
        run, rank, agent, nth,
        -- Room is kept for an agent's first problem, so that one flood does not bury another agent.
        count(*) FILTER (nth = 1) OVER past_hour > $most
            OR (nth > 1 AND count(*) OVER past_hour > $most + 3) AS in_crowd
    FROM units
    -- The place parts problems of one moment, which a range of time would take together.
    WINDOW past_hour AS (
        PARTITION BY run, rank ORDER BY epoch_us(moment)::HUGEINT * 1000000 + place
        RANGE BETWEEN 3600000000000000::HUGEINT PRECEDING AND CURRENT ROW
    )
),
folded AS (
    SELECT
        key,
        CASE
            WHEN in_crowd THEN 'flood ' || to_json((counted.rank, counted.run))
            WHEN counted.nth > $most THEN 'flood ' || to_json((counted.rank, counted.run, counted.agent))
        END AS flood
    FROM counted
    JOIN crowded
        ON counted.run IS NOT DISTINCT FROM crowded.run
        AND counted.agent IS NOT DISTINCT FROM crowded.agent
        AND counted.rank = crowded.rank
        AND least(counted.nth, $most + 1) = crowded.nth
)
SELECT key, folded.flood, stored.flood AS former
FROM folded
FULL JOIN (FROM folds WHERE rule = $rule) AS stored USING (key)
WHERE folded.flood IS DISTINCT FROM stored.flood;
