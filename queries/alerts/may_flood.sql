-- Has a rule enough problems in one run to make a flood, or had it?
SELECT 1 FROM (SELECT DISTINCT run, key FROM sightings WHERE rule = $rule) GROUP BY run HAVING count(*) > $most
UNION ALL
SELECT 1 FROM folds WHERE rule = $rule
LIMIT 1;
