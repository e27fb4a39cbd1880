-- What was sent out and done in each bucket, in this shift and in the one before?
WITH minutes AS (
    SELECT minute, run, bytes_out, if(zone = 'forbidden', bytes_out, 0) AS forbidden, sized,
        connections, attempts, 0 AS calls, 0 AS errors
    FROM traffic_by_minute
    UNION ALL
    SELECT minute, run, 0, 0, 0, 0, 0, calls, errors FROM actions_by_minute
)
SELECT
    minute >= $first_minute AS current,
    (epoch_us(minute) - epoch_us(if(minute >= $first_minute, $first_minute, $before))) // $bucket AS slot,
    sum(bytes_out)::DOUBLE AS bytes_out,
    sum(forbidden)::DOUBLE AS forbidden,
    sum(sized)::BIGINT AS sized,
    sum(connections)::BIGINT AS connections,
    sum(attempts)::BIGINT AS attempts,
    sum(calls)::BIGINT AS calls,
    sum(errors)::BIGINT AS errors
FROM minutes
WHERE minute >= $before AND minute < $until AND ($every_run OR list_contains($runs, run))
GROUP BY ALL
ORDER BY ALL;
