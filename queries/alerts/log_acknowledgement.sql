-- Who took the alert, and what did they say?
INSERT INTO alert_log BY NAME
SELECT $now AS logged, $id AS alert, 'acknowledged' AS change, $who AS who, $note AS note;
