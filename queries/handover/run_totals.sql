-- What did each run send out and do during the shift?
SELECT
    run,
    sum(calls)::BIGINT AS calls,
    CASE WHEN sum(sized) > 0 OR sum(connections) = 0 THEN sum(bytes_out)::DOUBLE END AS bytes_out
FROM (
    SELECT minute, run, bytes_out, sized, connections, 0 AS calls FROM traffic_by_minute
    UNION ALL
    SELECT minute, run, 0, 0, 0, calls FROM actions_by_minute
)
WHERE minute >= $first_minute AND minute < $until AND run IS NOT NULL
GROUP BY run;
