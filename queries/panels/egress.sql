-- What was sent out in each bucket: to the places that matter most, and to all the rest?
WITH traffic AS MATERIALIZED (
    SELECT
        epoch_us(minute) // $bucket * $bucket AS bucket,
        destination,
        zone = 'forbidden' AS forbidden,
        sum(bytes_out) AS bytes_out,
        sum(sized) AS sized,
        sum(connections) AS connections
    FROM traffic_by_minute
    WHERE minute BETWEEN $since AND $until AND ($run IS NULL OR run = $run)
    GROUP BY ALL
    HAVING sum(connections) > 0 OR sum(bytes_out) > 0
),
ranked AS (
    SELECT
        destination,
        forbidden,
        row_number() OVER (
            PARTITION BY forbidden ORDER BY sum(bytes_out) DESC, sum(connections) DESC, destination
        ) AS rank
    FROM traffic
    GROUP BY destination, forbidden
)
SELECT
    bucket,
    CASE WHEN rank <= if(forbidden, 2, 4) THEN traffic.destination END AS name,
    forbidden,
    sum(bytes_out) AS bytes_out,
    sum(sized) AS sized,
    sum(connections) AS connections
FROM traffic
JOIN ranked USING (destination, forbidden)
GROUP BY bucket, name, forbidden
ORDER BY forbidden, min(rank), bucket;
