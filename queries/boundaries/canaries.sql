-- Which canaries has each run used? The rule's key is the run, the canary, and whether it was used.
SELECT DISTINCT run, key ->> 1 AS name
FROM sightings
WHERE rule = 'canary' AND severity = 'critical' AND first_ts <= $now;
