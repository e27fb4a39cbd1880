-- What is the new judgement of these reports?
UPDATE network_events AS stored
SET
    run = fresh.run,
    agent = fresh.agent,
    host = fresh.host,
    verdict = fresh.verdict,
    attributed_by = fresh.attributed_by,
    service = fresh.service,
    boundary = fresh.boundary,
    zone = fresh.zone,
    destination = fresh.destination,
    dest_service = fresh.dest_service
FROM fresh
WHERE stored.seq BETWEEN $first AND $last AND stored.seq = fresh.seq;
