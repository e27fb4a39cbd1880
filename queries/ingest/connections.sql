-- What is known so far of these connections?
SELECT
    connection AS id,
    epoch_us(min(opened)) AS opened,
    list(DISTINCT witness_of(sensor, format, vantage)) AS sensors,
    any_value(src_ip) AS src_ip,
    any_value(src_port) AS src_port,
    any_value(dest_ip) AS dest_ip,
    any_value(dest_port) AS dest_port,
    bool_or(flow IS NOT NULL) AS growing,
    arg_min(reported_host, (host_source = 'claimed', seq)) AS host,
    coalesce(bool_and(host_source = 'claimed') FILTER (reported_host IS NOT NULL), false) AS claimed,
    sum(new_bytes) AS sent,
    bool_or(verdict IN ('allowed', 'unknown')) AS got_through
FROM network_events
WHERE seq >= $first AND connection IN (SELECT connection FROM wanted)
GROUP BY connection;
