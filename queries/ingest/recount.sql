-- Which stored reports turn out to run in the other direction, or to have another size?
UPDATE network_events AS stored
SET
    src_ip = fresh.src_ip,
    src_port = fresh.src_port,
    dest_ip = fresh.dest_ip,
    dest_port = fresh.dest_port,
    bytes_out = fresh.bytes_out,
    bytes_in = fresh.bytes_in,
    end_ts = fresh.end_ts,
    flow = fresh.flow,
    connection = fresh.connection,
    new_bytes = fresh.new_bytes,
    new_connections = fresh.new_connections,
    method = fresh.method,
    flags = fresh.flags
FROM fresh
WHERE stored.seq BETWEEN $first AND $last AND stored.seq = fresh.seq;
