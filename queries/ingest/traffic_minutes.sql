-- What do these reports add to each minute's traffic? With a sign of -1, they are taken out again.
MERGE INTO traffic_by_minute AS stored
USING (
    SELECT
        minute_of(no_later_than_arrival(greatest(ts, end_ts), received)) AS minute,
        run,
        destination,
        zone,
        $sign * coalesce(sum(new_bytes), 0) AS bytes_out,
        $sign * count(new_bytes) AS sized,
        $sign * count_if(new_connections = 1 AND outcome IN ('allowed', 'unknown')) AS connections,
        $sign * count_if(new_connections = 1 AND outcome IN ('denied', 'failed')) AS attempts
    FROM (
        SELECT * REPLACE (coalesce(new_connections, 0) AS new_connections),
            outcome_of(kind, verdict, zone, answers) AS outcome
        FROM fresh
    )
    WHERE outcome <> 'answered'
    GROUP BY ALL
) AS entry
ON stored.minute = entry.minute
    AND stored.destination = entry.destination
    AND stored.zone = entry.zone
    AND stored.run IS NOT DISTINCT FROM entry.run
WHEN MATCHED THEN UPDATE SET
    bytes_out = stored.bytes_out + entry.bytes_out,
    sized = stored.sized + entry.sized,
    connections = stored.connections + entry.connections,
    attempts = stored.attempts + entry.attempts
WHEN NOT MATCHED THEN INSERT BY NAME;
