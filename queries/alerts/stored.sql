-- Which of a rule's stored alerts could its latest result change?
SELECT * EXCLUDE (rule)
FROM alert_states
WHERE rule = $rule AND (key IN (SELECT key FROM keys) OR ($unresolved_too AND state <> 'resolved'));
