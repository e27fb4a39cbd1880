-- Which running runs does no entry of the policy match? `unmatched_runs` has each one's nearest.
SELECT
    to_json([run]) AS key,
    run,
    format('run {} matches no entry of the policy, and is watched as open', run) AS title,
    format('the nearest entry has match = "{}"', nearest) AS detail,
    first_seen AS first_ts,
    greatest(first_seen, minute_of(last_seen)) AS last_ts,
    (state = 'running' AND nearest IS NOT NULL)::INTEGER AS count
FROM started_runs
LEFT JOIN unmatched_runs USING (run)
WHERE nearest IS NOT NULL OR run IN (SELECT run FROM sightings WHERE rule = 'unmatched-run');
