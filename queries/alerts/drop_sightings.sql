-- Which problems lose sightings, now that the rule sees nothing in this span?
DELETE FROM sightings
WHERE rule = $rule
    AND detected_ts >= $since
    AND digest NOT IN (SELECT digest FROM sealed_sightings WHERE rule = $rule)
    AND NOT list_contains($kept::UBIGINT[], digest)
RETURNING key;
