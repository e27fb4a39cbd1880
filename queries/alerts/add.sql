-- Which alerts are new?
INSERT INTO alert_states BY NAME SELECT *, $rule AS rule FROM changed;
