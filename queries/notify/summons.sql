-- Which alerts have called for a person since the pager last looked?
SELECT alert, reason, summons.severity, coalesce(late, false) AS late, summons.id
FROM summons
WHERE summons.id > (SELECT summons FROM paging_position)
ORDER BY summons.id;
