-- name: actions
-- How many calls were made in each bucket: of the most used tools, and of all the rest?
WITH calls AS NOT MATERIALIZED (
    FROM actions_by_minute WHERE minute BETWEEN $since AND $until AND ($run IS NULL OR run = $run)
),
leaders AS (
    SELECT tool, sum(calls) AS total FROM calls GROUP BY tool ORDER BY total DESC, tool LIMIT 4
)
SELECT
    epoch_us(minute) // $bucket * $bucket AS bucket,
    leaders.tool AS name,
    sum(calls) AS calls,
    sum(errors) AS errors
FROM calls
LEFT JOIN leaders USING (tool)
GROUP BY bucket, name
ORDER BY any_value(total) DESC NULLS LAST, name, bucket;

-- name: usual_actions
-- For each bucket, between which rates did four in five of the buckets before it lie?
WITH totals AS MATERIALIZED (
    SELECT epoch_us(minute) // $bucket * $bucket AS bucket, sum(calls) * 60000000 / $bucket AS rate
    FROM actions_by_minute
    WHERE minute BETWEEN $since - to_microseconds($bucket::BIGINT * $history) AND $until
        AND ($run IS NULL OR run = $run)
    GROUP BY ALL
),
bands AS (
    SELECT
        bucket,
        quantile_cont(coalesce(rate, 0), [0.1, 0.9]) OVER before AS band,
        count(*) OVER before AS known
    FROM (SELECT unnest(generate_series(min(bucket), epoch_us($until), $bucket)) AS bucket FROM totals)
    LEFT JOIN totals USING (bucket)
    WINDOW before AS (ORDER BY bucket ROWS BETWEEN $history PRECEDING AND 1 PRECEDING)
)
SELECT bucket, band[1] AS low, band[2] AS high
FROM bands
WHERE known >= 5 AND bucket >= epoch_us($since)
ORDER BY bucket;

-- name: acting_runs
-- Which runs have reported an action?
SELECT DISTINCT run FROM actions_by_minute;

-- name: runs
-- Which runs are there, the running and the latest first?
SELECT run, state, started, ended, first_seen, last_seen, planned_hours
FROM started_runs
ORDER BY state = 'ended', started DESC, run
LIMIT 1000;

-- name: extent
-- From when to when is there anything to show?
SELECT min(first_ts), least(max(last_ts), $now)
FROM (
    SELECT run, first_ts, last_ts FROM activity
    UNION ALL
    SELECT run, first_ts, last_ts FROM contacts WHERE reports > 0
)
WHERE $run IS NULL OR run = $run
HAVING count(*) > 0;

-- name: change_counts
-- How many alert changes and contacts are there? If either grows, the banner is read again at once.
SELECT (SELECT count(*) FROM alert_log), (SELECT count(*) FROM contacts) + (SELECT count(*) FROM command_contacts);
