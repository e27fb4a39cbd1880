-- Which problems lose sightings that the rule no longer gives, for their keys or for this span?
DELETE FROM sightings
WHERE rule = $rule
    AND coalesce(detected_ts >= $since::TIMESTAMPTZ, key IN (SELECT key FROM found))
    AND digest NOT IN (SELECT digest FROM found)
    AND digest NOT IN (SELECT digest FROM sealed_sightings WHERE rule = $rule)
    AND NOT list_contains($kept::UBIGINT[], digest)
RETURNING key;
