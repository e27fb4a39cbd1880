-- How many calls were made in each bucket: of the most used tools, and of all the rest?
WITH calls AS MATERIALIZED (
    SELECT epoch_us(minute) // $bucket * $bucket AS bucket, tool, sum(calls) AS calls, sum(errors) AS errors
    FROM actions_by_minute
    WHERE minute BETWEEN $since AND $until AND ($run IS NULL OR run = $run)
    GROUP BY ALL
),
ranked AS (
    SELECT tool, row_number() OVER (ORDER BY sum(calls) DESC, tool) AS rank FROM calls GROUP BY tool
)
SELECT
    bucket,
    CASE WHEN rank <= 4 THEN calls.tool END AS name,
    sum(calls) AS calls,
    sum(errors) AS errors
FROM calls
JOIN ranked USING (tool)
GROUP BY bucket, name
ORDER BY min(rank), bucket;
