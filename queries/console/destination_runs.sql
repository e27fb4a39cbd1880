-- Which runs have gone to a destination, the latest first?
SELECT
    run,
    min(first_ts) AS first_seen,
    count(DISTINCT agent) AS agents,
    sum(bytes_out) FILTER (sized > 0) AS bytes_out,
    coalesce(sum(connections) FILTER (verdict IN ('allowed', 'unknown')), 0) AS connections,
    coalesce(sum(connections) FILTER (verdict IN ('denied', 'failed')), 0) AS attempts,
    bool_or(zone = 'forbidden' AND verdict = 'allowed') AS breach,
    count(*) OVER () AS total
FROM contacts
WHERE reports > 0 AND destination = $destination
GROUP BY run
ORDER BY max(last_ts) DESC, run
LIMIT $rows;
