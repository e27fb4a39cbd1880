-- Which running runs have had no test of their boundary as recently as their policy asks?
WITH tests AS (
    SELECT
        run, max(ts) AS ts,
        bool_or(expected = 'blocked') AND NOT bool_or(observed = 'unknown') AS is_conclusive,
        coalesce(
            'could not tell for ' || min(concat_ws(': ', target, detail)) FILTER (observed = 'unknown'),
            'had no target that should be blocked'
        ) AS fault
    FROM probes
    GROUP BY run, test
),
latest AS (
    SELECT
        run,
        max(ts) FILTER (is_conclusive) AS tested,
        arg_max_null(if(is_conclusive, NULL, fault), ts) AS fault
    FROM tests
    GROUP BY run
)
SELECT
    to_json([run]) AS key,
    'warning' AS severity,
    run,
    NULL AS agent,
    NULL AS destination,
    if(
        tested IS NULL,
        format('the boundary of {} has never been tested', run),
        format('the boundary of {} has not been tested within {}', run, check_every)
    ) AS title,
    'the latest probe ' || fault AS detail,
    greatest(started, tested + to_seconds(check_every_s)) AS first_ts,
    $now AS detected_ts,
    $now AS last_ts,
    1 AS count
FROM checked_runs
JOIN started_runs USING (run)
LEFT JOIN latest USING (run)
WHERE state = 'running'
    AND epoch($now) - epoch(first_seen) > $first_probe_s
    AND epoch($now) - epoch(last_seen) < $forgotten_s
    AND coalesce(epoch($now) - epoch(tested) > check_every_s, true);
