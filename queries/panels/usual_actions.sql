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
