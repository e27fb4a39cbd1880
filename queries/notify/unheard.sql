-- Has a source or a sensor fallen silent, with nobody having taken the alert?
SELECT title
FROM alert_states
WHERE rule = 'blind'
    AND state = 'open'
    AND coalesce(snoozed_until <= $now, true)
    AND (key LIKE '["silent%' OR key LIKE '["missing"%')
ORDER BY id
LIMIT 1;
