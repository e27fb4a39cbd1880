-- What have runs reached or tried beyond their boundaries, or anywhere outside if they have none?
-- What got through comes first. Traffic of no known run is placed by its address.
SELECT
    run,
    if(run IS NULL, first_src_ip, NULL) AS src_ip,
    destination,
    coalesce(sum(connections) FILTER (verdict IN ('allowed', 'unknown')), 0) AS connections,
    coalesce(sum(connections) FILTER (verdict IN ('denied', 'failed')), 0) AS attempts,
    bool_or(zone = 'forbidden' AND verdict = 'allowed') AS breach,
    sum(bytes_out) FILTER (sized > 0) AS bytes_out,
    min(first_ts) AS first_seen,
    max(last_ts) AS last_seen
FROM contacts
WHERE reports > 0 AND verdict <> 'answered' AND zone <> 'allowed' AND service IS NULL
    AND first_ts <= $now
GROUP BY ALL
ORDER BY breach DESC, bool_or(verdict IN ('allowed', 'unknown')) DESC, last_seen DESC, destination
LIMIT $rows;
