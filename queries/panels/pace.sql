-- What was sent and done in each minute of the last shift? The headline compares with these.
SELECT
    epoch_us(minute) AS minute,
    coalesce(sum(bytes_out), 0) AS bytes_out,
    coalesce(sum(sized), 0) AS sized,
    coalesce(sum(connections), 0) AS connections,
    coalesce(sum(calls), 0) AS calls
FROM (
    SELECT minute, run, bytes_out, sized, connections FROM traffic_by_minute
    UNION ALL BY NAME
    SELECT minute, run, calls FROM actions_by_minute
)
WHERE minute BETWEEN $until - INTERVAL 8 HOUR AND $until AND ($run IS NULL OR run = $run)
GROUP BY minute
ORDER BY minute;
