-- name: may_flood
-- Has a rule enough problems in one run to make a flood, or had it?
SELECT 1 FROM (SELECT DISTINCT run, key FROM sightings WHERE rule = $rule) GROUP BY run HAVING count(*) > $most
UNION ALL
SELECT 1 FROM folds WHERE rule = $rule
LIMIT 1;

-- name: refold
-- Which problems have joined or left a flood? Each looks back in time, so that later ones move none.
WITH problems AS (
    SELECT
        key,
        unnest(min({'rank': severity_rank(severity), 'moment': detected_ts, 'run': run, 'agent': agent})),
        sum(bytes) AS bytes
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
    SELECT *, row_number() OVER in_order AS place, epoch(moment) - epoch(lag(moment) OVER in_order) AS lull
    FROM counted
    WHERE nth <= $most + 1
    WINDOW in_order AS (PARTITION BY run, rank ORDER BY moment, key)
),
crowded AS (
    SELECT
        run, rank, agent, nth,
        -- Room is kept for an agent's first problem, so that one flood does not bury another agent.
        (count(*) FILTER (nth = 1) OVER past_hour > $most OR nth > 1 AND count(*) OVER past_hour > $most + 3)
            -- A newcomer after a lull many times the flood's own is something else.
            AND NOT (nth = 1 AND lull >= greatest(
                30, 20 * (epoch(moment) - lull - epoch(min(moment) OVER past_hour)) / count(*) OVER past_hour
            )) AS in_crowd
    FROM units
    -- The place parts problems of one moment, which a range of time would take together.
    WINDOW past_hour AS (
        PARTITION BY run, rank ORDER BY epoch_us(moment)::HUGEINT * 1000000 + place
        RANGE BETWEEN 3600000000000000::HUGEINT PRECEDING AND CURRENT ROW
    )
),
gathered AS (
    SELECT
        key,
        moment,
        bytes,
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
),
-- The first few that carry far more than the rest of their flood stand alone too.
folded AS (
    SELECT key, if(is_heavy AND count_if(is_heavy) OVER so_far <= 3, NULL, flood) AS flood
    FROM (
        SELECT *, coalesce(bytes >= greatest(100000, 10 * median(bytes) OVER (PARTITION BY flood)), false) AS is_heavy
        FROM gathered
    )
    WINDOW so_far AS (PARTITION BY flood ORDER BY moment, key)
)
SELECT key, folded.flood, stored.flood AS former
FROM folded
FULL JOIN (FROM folds WHERE rule = $rule) AS stored USING (key)
WHERE folded.flood IS DISTINCT FROM stored.flood;

-- name: move_folds
-- Which flood is each of these problems now part of?
MERGE INTO folds AS stored
USING (SELECT $rule AS rule, key, flood FROM moved) AS fresh
ON stored.rule = fresh.rule AND stored.key = fresh.key
WHEN MATCHED AND fresh.flood IS NULL THEN DELETE
WHEN MATCHED THEN UPDATE SET flood = fresh.flood
WHEN NOT MATCHED THEN INSERT BY NAME;
