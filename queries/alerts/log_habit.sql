-- How steadily did a log report in its last hour, and how long did it ever keep runwatch waiting?
WITH moments AS (
    SELECT date_trunc('second', greatest(ts, end_ts)) AS moment, max(received) AS received
    FROM network_events
    WHERE sensor = $sensor AND received > $until - INTERVAL 1 HOUR
    GROUP BY ALL
),
waits AS (
    SELECT *, greatest(
        epoch(moment - lag(moment) OVER (ORDER BY moment)),
        epoch(received - lag(received) OVER (ORDER BY received))
    ) AS wait_s
    FROM moments
    WHERE moment > (SELECT max(moment) FROM moments) - INTERVAL 1 HOUR
)
SELECT
    count(*)::DOUBLE,
    epoch(max(moment) - min(moment)),
    -- A log that is delivered in parts, as flow logs are, comes late even in its first part.
    greatest(max(wait_s), least(min(epoch(received - moment)), 600))
FROM waits;
