-- Which boundaries were in force as the shift began, and which came during it? Events that are
-- older than any policy were judged by the first.
SELECT applied, boundaries
FROM policies
WHERE (applied <= $until OR rowid = (SELECT min(rowid) FROM policies))
    AND rowid >= coalesce((SELECT max(rowid) FROM policies WHERE applied <= $since), 0)
ORDER BY rowid;
