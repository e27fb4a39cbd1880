-- Which DNS answers may have named this run's traffic?
FROM dns_answers
WHERE ts BETWEEN $since::TIMESTAMPTZ - INTERVAL 7 DAY AND $until::TIMESTAMPTZ + INTERVAL 1 HOUR
    AND (
        address IN (SELECT dest_ip FROM network_events WHERE run = $run)
        OR name IN (SELECT host FROM network_events WHERE run = $run)
    );
