-- name: source_counts
-- What has become of each source's records?
SELECT * FROM (
    SELECT
        source,
        coalesce(sum(count) FILTER (outcome = 'stored'), 0) AS stored,
        coalesce(sum(count) FILTER (outcome = 'duplicate'), 0) AS duplicate,
        coalesce(sum(count) FILTER (outcome = 'rejected'), 0) AS rejected,
        coalesce(sum(count) FILTER (outcome LIKE 'skipped%'), 0) AS skipped,
        count(*) FILTER (outcome = 'gap') AS gaps,
        coalesce(sum(count) FILTER (outcome = 'gap'), 0) AS missed,
        max(latest) FILTER (outcome IN ('stored', 'duplicate')) AS last_event
    FROM (
        SELECT source, outcome, count, latest FROM tallies
        UNION ALL
        SELECT source, 'gap', size, noticed FROM gaps
    )
    GROUP BY source
)
ORDER BY source;

-- name: source_outcomes
-- In which formats did each source's records come, and why were any skipped?
SELECT source, split_part(outcome, ':', 1) AS outcome, latest_reason AS what, count
FROM tallies
WHERE outcome LIKE 'skipped: %' OR outcome LIKE 'format: %'
ORDER BY count DESC, what;

-- name: sensors
-- When did each sensor last report? Those that signed off come last.
SELECT *, count(*) OVER () AS total
FROM sensors
ORDER BY signed_off, last_received DESC, sensor
LIMIT $rows;

-- name: rejects
-- Which records were rejected most recently?
SELECT received, source, position, reason, left(raw, 400) AS raw
FROM rejected_records
ORDER BY rowid DESC
LIMIT $rows;

-- name: gaps
-- Which input was most recently found to be lost?
SELECT * FROM gaps ORDER BY noticed DESC, stream LIMIT 20;

-- name: coverage
-- What has each sensor shown of each run's traffic? A run of NULL is the unattributed.
SELECT * FROM coverage WHERE reports > 0 ORDER BY reports DESC, sensor;

-- name: breach_rules
-- Which rules report a breach of the boundary?
SELECT rule FROM rule_tags WHERE tag = 'breach';

-- name: blind_periods
-- When could runwatch not see? Rejects and gaps have no span of time, and are left out.
WITH blind AS (
    FROM alert_states WHERE rule = 'blind' AND (key ->> 0) NOT IN ('rejects', 'gap')
),
periods AS (
    SELECT title, first_ts AS since, $until AS until, key, true AS ongoing
    FROM blind
    WHERE state <> 'resolved'
    UNION ALL
    SELECT title, alert_log.first_ts, logged, key, false
    FROM alert_log
    JOIN blind ON alert = blind.id
    WHERE change = 'cleared'
)
SELECT title, since, until, key ->> 0 AS cause, key ->> 1 AS subject, ongoing
FROM periods
WHERE until >= $since
ORDER BY ongoing DESC, since DESC
LIMIT 200;

-- name: last_probe
-- How did these runs' latest tests go, and how old is the oldest? Results within ten minutes are one.
SELECT min(tested) AS ts, count(DISTINCT run) AS runs, bool_or(expected = 'blocked' AND observed = 'reachable') AS leaked,
    bool_or(observed = 'unknown') AS unsure,
    bool_or(expected <> observed) AS surprising
FROM (
    SELECT *, max(ts) OVER (PARTITION BY run) AS tested FROM probes
    WHERE run IN (SELECT unnest($runs::VARCHAR[]))
    QUALIFY ts = max(ts) OVER (PARTITION BY run, agent, target)
        AND ts >= max(ts) OVER (PARTITION BY run) - INTERVAL 10 MINUTE
)
HAVING count(*) > 0;
