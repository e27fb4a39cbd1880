-- Who is to be told of which alert, where no such row waits already?
INSERT INTO outbox BY NAME
SELECT DISTINCT ON (owed.alert, owed.target) owed.*, $now AS created, $now AS next_try
FROM owed
JOIN alert_states ON owed.alert = alert_states.id
ANTI JOIN (FROM outbox WHERE state = 'waiting') AS waiting
    ON owed.alert = waiting.alert AND owed.target = waiting.target
WHERE failing_target_of(rule, key) IS DISTINCT FROM owed.target
ORDER BY owed.alert, owed.target, severity_rank(owed.severity);
