-- How many bytes had each reversed report's connection already sent in its new direction?
SELECT
    turned.seq,
    max(if(is_inbound = coalesce(list_bool_or([starts_with(f, $flag) FOR f IN flags]), false), bytes_out, bytes_in))
FROM turned
JOIN network_events AS stored ON stored.connection = turned.connection AND stored.seq < turned.seq
WHERE stored.seq >= $first AND verdict IN ('allowed', 'unknown')
GROUP BY turned.seq;
