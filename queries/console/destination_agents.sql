-- Who has gone to a destination? Those who were forbidden come first, then the most bytes.
SELECT
    run,
    agent,
    arg_min(first_src_ip, first_ts) AS src_ip,
    min(first_ts) AS first_seen,
    sum(bytes_out) FILTER (sized > 0) AS bytes_out,
    coalesce(sum(connections) FILTER (verdict IN ('allowed', 'unknown')), 0) AS connections,
    coalesce(sum(connections) FILTER (verdict IN ('denied', 'failed')), 0) AS attempts,
    bool_or(zone = 'forbidden' AND verdict = 'allowed') AS breach,
    count(*) OVER () AS total
FROM contacts
WHERE reports > 0 AND destination = $destination AND ($run IS NULL OR run = $run)
GROUP BY run, agent
ORDER BY breach DESC, sum(contacts.bytes_out) DESC, first_seen, agent
LIMIT $rows;
