-- Which problems lose sightings, now that the rule sees nothing in this span?
DELETE FROM sightings WHERE rule = $rule AND detected_ts >= $since RETURNING key;
