-- Which policies have been in force lately, oldest first?
SELECT applied, fingerprint, boundaries
FROM (SELECT *, rowid AS entry FROM policies ORDER BY entry DESC LIMIT $rows)
ORDER BY entry;
