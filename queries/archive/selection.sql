-- name: stored_runs
-- How much that could be archived does each run have in the database? The longest silent come first.
WITH held AS (
    SELECT
        run,
        count_if(NOT list_contains($staying, type))::BIGINT AS events,
        min(ts) AS since,
        max(ts) AS until,
        max(least(ts, received)) AS last_seen,
        max(received) AS last_received
    FROM events
    WHERE run IS NOT NULL AND ($run::VARCHAR IS NULL OR run = $run)
    GROUP BY run
)
SELECT
    held.*,
    runs.state IS NOT DISTINCT FROM 'ended' AS has_ended,
    (SELECT max(restored) FROM archive_parts AS part WHERE part.run = held.run) AS restored
FROM held
LEFT JOIN runs USING (run)
ORDER BY held.last_seen, run;

-- name: rows_of_run
-- Which of a table's events are this run's?
FROM {table} WHERE run = $run AND seq > $after AND seq <= $upto;

-- name: rows_of_no_run
-- Which of a table's old events belong to no run? Those from the time of a stored run stay, since
-- the rules read them to evaluate it.
FROM {table}
WHERE run IS NULL AND seq <= $upto AND least(ts, received) < $before
    AND NOT EXISTS (
        FROM (SELECT unnest($starts::TIMESTAMPTZ[]) AS since, unnest($ends::TIMESTAMPTZ[]) AS until)
        WHERE ts BETWEEN since AND until
    );

-- name: answers_of_run
-- Which DNS answers may have named this run's traffic?
FROM dns_answers
WHERE ts BETWEEN $since::TIMESTAMPTZ - INTERVAL 7 DAY AND $until::TIMESTAMPTZ + INTERVAL 1 HOUR
    AND (
        address IN (SELECT dest_ip FROM network_events WHERE run = $run)
        OR name IN (SELECT host FROM network_events WHERE run = $run)
    );

-- name: range
-- Which of the chosen rows lie in one range?
FROM ({rows}) WHERE {anchor} BETWEEN $first AND $last;

-- name: ranges
-- In which ranges can the chosen rows be read, each in a short transaction?
SELECT min({anchor}) AS first, max({anchor}) AS last, count(*) AS rows, min({time}) AS since, max({time}) AS until
FROM ({rows})
GROUP BY {range}
ORDER BY first;

-- name: any_stale
-- Does anything stored up to some point still await reprocessing?
SELECT EXISTS (FROM stale_ranges WHERE seq <= $upto);
