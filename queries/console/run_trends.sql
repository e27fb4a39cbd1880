-- What did each of these runs send and do, in equal steps of its own part of the chosen time?
WITH lives AS (
    SELECT
        run,
        epoch_us(greatest($since, first_seen)) // 60000000 AS first,
        epoch_us(least($until, if(state = 'ended', last_seen, $now))) // 60000000 AS last,
        (last - first) // $points + 1 AS step
    FROM started_runs
    WHERE run IN (SELECT unnest($runs::VARCHAR[]))
)
SELECT
    run,
    (epoch_us(minute) // 60000000 - first) // step AS point,
    any_value((last - first) // step + 1) AS points,
    sum(bytes_out) AS bytes_out,
    sum(connections + (bytes_out > 0)::INTEGER) FILTER (zone = 'forbidden') AS forbidden,
    sum(sized) AS sized,
    sum(connections) AS connections,
    sum(calls) AS calls
FROM (
    SELECT minute, run, zone, bytes_out, sized, connections FROM traffic_by_minute
    UNION ALL BY NAME
    SELECT minute, run, calls FROM actions_by_minute
)
JOIN lives USING (run)
WHERE minute >= minute_of($since) AND epoch_us(minute) // 60000000 BETWEEN first AND last
GROUP BY run, point;
