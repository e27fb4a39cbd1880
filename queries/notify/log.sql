-- Who was told of these alerts?
INSERT INTO alert_log BY NAME
SELECT
    $now AS logged,
    alert,
    if(reason IN ('escalated', 'repeated'), 'escalated', 'paged') AS change,
    first_ts,
    $label AS note
FROM outbox
JOIN alert_states ON alert = alert_states.id
WHERE outbox.id IN (SELECT unnest($ids));
