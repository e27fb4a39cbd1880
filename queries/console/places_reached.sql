-- Where outside has a run or an agent gone? Forbidden places come first, then the most bytes.
SELECT
    destination,
    min(first_ts) AS first_seen,
    count(DISTINCT agent) AS agents,
    sum(bytes_out) FILTER (sized > 0) AS bytes_out,
    coalesce(sum(connections) FILTER (verdict IN ('allowed', 'unknown')), 0) AS connections,
    coalesce(sum(connections) FILTER (verdict IN ('denied', 'failed')), 0) AS attempts,
    bool_or(zone = 'forbidden' AND verdict = 'allowed') AS breach,
    count(*) OVER () AS total
FROM contacts
WHERE reports > 0 AND verdict <> 'answered' AND run = $run AND ($agent IS NULL OR agent = $agent)
GROUP BY destination
ORDER BY breach DESC, sum(contacts.bytes_out) DESC, attempts DESC, destination
LIMIT $rows;
