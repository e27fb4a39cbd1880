-- Which alerts is a run or an agent in, whether or not it leads them?
SELECT DISTINCT alert
FROM alert_sightings
WHERE coalesce(run = $run, $run IS NULL) AND coalesce(agent = $agent, $agent IS NULL);
