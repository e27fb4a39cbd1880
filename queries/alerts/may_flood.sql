-- Has a rule enough problems to make a flood, or had it?
SELECT count(DISTINCT key) > $most OR EXISTS (FROM folds WHERE rule = $rule)
FROM sightings
WHERE rule = $rule;
