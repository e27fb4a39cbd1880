-- Which waiting rows need nobody any more? A spell that cleared unseen is still worth a page.
UPDATE outbox SET state = 'handled', finished = $now
WHERE state = 'waiting' AND NOT EXISTS (
    FROM alert_states AS alert
    WHERE alert.id = outbox.alert
        AND severity_rank(alert.severity) <= severity_rank(outbox.severity)
        AND coalesce(snoozed_until <= $now, true)
        AND (
            alert.state = 'open'
            OR alert.state = 'resolved'
                AND resolution = 'cleared'
                AND owner IS NULL
                AND outbox.reason NOT IN ('escalated', 'repeated')
        )
);
