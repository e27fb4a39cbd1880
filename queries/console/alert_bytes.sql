-- How many bytes were sent in the traffic that an alert is about, if its rule counts them?
SELECT sum(bytes) FROM alert_sightings WHERE alert = $id;
