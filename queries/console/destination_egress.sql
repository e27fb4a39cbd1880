-- What was sent to one destination in each bucket?
SELECT
    epoch_us(minute) // $bucket * $bucket AS bucket,
    destination AS name,
    zone = 'forbidden' AS forbidden,
    sum(bytes_out) AS bytes_out,
    sum(sized) AS sized,
    sum(connections) AS connections
FROM traffic_by_minute
WHERE minute BETWEEN $since AND $until AND destination = $destination AND ($run IS NULL OR run = $run)
GROUP BY ALL
HAVING sum(connections) > 0 OR sum(bytes_out) > 0
ORDER BY bucket;
