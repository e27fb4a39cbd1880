-- Which handled alerts hold a place that has since been written to?
SELECT DISTINCT alert
FROM cover
SEMI JOIN (FROM sightings WHERE rule = 'outside-write') AS s
    ON s.destination = cover.destination AND s.run IS NOT DISTINCT FROM cover.run
WHERE NOT wrote;
