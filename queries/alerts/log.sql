-- What happened to these alerts, beyond their counts growing?
INSERT INTO alert_log BY NAME SELECT $now AS logged, * FROM entries;
