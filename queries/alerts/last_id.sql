-- What is the highest alert id in use?
SELECT coalesce(max(id), 0) FROM alert_states;
