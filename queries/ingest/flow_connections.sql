-- Which stored connections do these flows belong to, and how far had each come?
SELECT
    sensor,
    flow,
    connection,
    epoch_us(min(ts)) AS first,
    epoch_us(max(greatest(ts, end_ts))) AS last,
    coalesce(max(bytes_out), 0) AS sent,
    coalesce(bool_or(list_bool_or([starts_with(f, $proxy_flag) FOR f IN flags])), false) AS is_proxied
-- In two parts, so that each can pass over the row groups that are too old.
FROM (
    FROM network_events WHERE ts BETWEEN $since AND $until
    UNION ALL
    FROM network_events WHERE ts < $since AND end_ts >= $since
)
SEMI JOIN flows USING (flow, sensor)
WHERE kind <> 'dns' AND seq >= $first_seq
GROUP BY sensor, flow, connection;
