-- Which notes did a person last hand over during this shift?
SELECT id, who, notes FROM handovers
WHERE NOT scheduled AND notes <> '' AND written > $since AND written <= $now
ORDER BY id DESC
LIMIT 1;
