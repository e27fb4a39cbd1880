-- Which runs is an alert about?
SELECT run FROM alert_states WHERE id = $id AND run IS NOT NULL
UNION
SELECT run FROM alert_sightings WHERE alert = $id AND run IS NOT NULL
ORDER BY run;
