-- Of the criticals that nobody has, in any run, which was the last to need a person?
SELECT summons.id AS number, alert, title
FROM summons
JOIN alert_states ON alert = alert_states.id
WHERE state = 'open'
    AND alert_states.severity = 'critical'
    AND snoozed_until IS NULL
    AND reason <> 'ongoing'
ORDER BY summons.id DESC
LIMIT 1;
