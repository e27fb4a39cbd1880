-- Which alerts have been taken, resolved or lowered, or begin their wait afresh?
DELETE FROM escalations
WHERE alert IN (SELECT unnest($afresh::BIGINT[]))
    OR alert NOT IN (SELECT id FROM alert_states WHERE state = 'open' AND severity = 'critical');
