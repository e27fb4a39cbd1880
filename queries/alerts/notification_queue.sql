-- name: queue_notifications
-- Which alerts need a notification now?
INSERT INTO notification_queue BY NAME
SELECT (SELECT coalesce(max(id), 0) FROM notification_queue) + row_number() OVER (ORDER BY alert) AS id,
    $now AS logged, *
FROM queued;

-- name: ways_in
-- Has anything been imported, and has anything come live?
SELECT count_if(source = $imports) > 0, count_if(source <> $imports) > 0
FROM tallies
WHERE outcome = 'stored';

-- name: imported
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

-- name: import_led
-- Which of these older alerts has an import just added to, while nothing live has? What it added
-- may lie anywhere in event time, so this goes by the order in which events were stored.
WITH members AS MATERIALIZED (
    SELECT DISTINCT id, run, agent, destination,
        -- One that an import reopened stays the import's until something live follows.
        if(arrival = 'import', 0, $after) AS after
    FROM alert_sightings
    JOIN asked ON id = alert
),
recent AS NOT MATERIALIZED (SELECT min(after) FROM members),
at_places AS (
    SELECT seq, source, run, destination FROM network_events WHERE seq > (FROM recent)
    UNION ALL
    SELECT seq, source, run, destination
    FROM (SELECT seq, source, run, unnest(hosts) AS host FROM action_events WHERE seq > (FROM recent))
    JOIN (SELECT DISTINCT run, destination FROM members) USING (run)
    WHERE ends_with('.' || host, '.' || destination)
),
evidence AS (
    SELECT members.id, after, seq, source
    FROM (SELECT DISTINCT id, run, destination, after FROM members) AS members
    JOIN at_places AS e ON e.destination = members.destination AND e.run IS NOT DISTINCT FROM members.run
    UNION ALL
    SELECT members.id, after, seq, source
    FROM members
    JOIN events AS e ON e.run = members.run AND e.agent IS NOT DISTINCT FROM members.agent
    WHERE destination IS NULL AND seq > (FROM recent) AND list_contains($reads, type)
)
SELECT id
FROM evidence
WHERE seq > after
GROUP BY id
HAVING arg_max(source, seq) = $imports AND NOT bool_or(source <> $imports AND seq > $live_after);
