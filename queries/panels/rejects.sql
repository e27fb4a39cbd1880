-- Which records were rejected most recently?
SELECT received, source, position, reason, left(raw, 400) AS raw
FROM rejected_records
ORDER BY rowid DESC
LIMIT $rows;
