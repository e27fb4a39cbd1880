-- For which of these alerts did the evidence come by import? Sightings do not name their events,
-- so for an alert's latest moment, and for its first if it is new, the best fitting event is found.
WITH seen AS (
    SELECT asked.id, asked.arrival, sightings.*
    FROM sightings
    LEFT JOIN folds USING (rule, key)
    JOIN asked ON asked.key = coalesce(flood, sightings.key)
    WHERE sightings.rule = $rule
),
moments AS MATERIALIZED (
    SELECT id, unnest(max({'moment': if($by_start, first_ts, last_ts), 'run': run, 'agent': agent}))
    FROM seen GROUP BY id
    UNION
    SELECT id, unnest(min({'moment': detected_ts, 'run': run, 'agent': agent}))
    FROM seen WHERE arrival IS NULL AND NOT $by_start GROUP BY id
),
nearby AS (
    SELECT ts AS happened, run, agent, source FROM events WHERE list_contains($reads, type)
    UNION ALL
    SELECT end_ts, run, agent, source FROM network_events
    WHERE end_ts IS NOT NULL AND list_contains($reads, 'network')
),
fitting AS (
    SELECT id, max((
        happened = moment,
        nearby.run IS NOT DISTINCT FROM moments.run,
        nearby.agent IS NOT DISTINCT FROM moments.agent,
        source <> $imports
    ))[4] AS live
    FROM moments
    JOIN nearby ON minute_of(happened) = minute_of(moment)
    WHERE happened >= (SELECT min(minute_of(moment)) FROM moments)
        AND coalesce(nearby.run = moments.run, true)
    GROUP BY id, moment
)
SELECT id FROM fitting GROUP BY id HAVING NOT bool_or(live);
