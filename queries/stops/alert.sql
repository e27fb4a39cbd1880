-- What state is an alert in?
SELECT state FROM alert_states WHERE id = $id;
