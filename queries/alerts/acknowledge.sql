-- Who has this alert now?
UPDATE alert_states SET state = 'acknowledged', owner = $who, snoozed_until = NULL, reopened = NULL
WHERE id = $id AND state <> 'resolved'
RETURNING first_ts;
