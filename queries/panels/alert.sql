-- What does one alert say, and what was the last note on it?
SELECT *, (SELECT arg_max(note, logged) FROM alert_log WHERE alert = $id AND who IS NOT NULL AND note IS NOT NULL) AS note
FROM alerts
WHERE id = $id;
