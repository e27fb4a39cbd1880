-- Which criticals now wait for someone to take them?
INSERT INTO escalations
SELECT id, $now, 0
FROM alert_states
WHERE id IN (SELECT unnest($alerts::BIGINT[]))
    AND state = 'open'
    AND severity = 'critical'
    AND id NOT IN (SELECT alert FROM escalations);
