-- Which were the largest, the first or the latest connections to a destination in this time?
SELECT connection, min(opened) AS opened
FROM (
    -- Enough reports to hold that many connections, without grouping them all.
    SELECT connection, opened,
        CASE $order
            WHEN 'largest' THEN -coalesce(bytes_out, 0)
            WHEN 'first' THEN epoch_us(opened)
            ELSE -epoch_us(opened)
        END AS place
    FROM network_events
    WHERE kind <> 'dns' AND destination = $destination AND ($run IS NULL OR run = $run)
        AND coalesce(end_ts, ts) >= $since AND opened < $until
    ORDER BY place, opened
    LIMIT 100 * $rows
)
GROUP BY connection
ORDER BY min(place), min(opened), connection
LIMIT $rows;
