-- Which problems gain sightings?
INSERT INTO sightings BY NAME
FROM found
WHERE count > 0 AND digest NOT IN (SELECT digest FROM sightings WHERE rule = $rule)
RETURNING key;
