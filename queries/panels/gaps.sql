-- Which input was most recently found to be lost?
SELECT * FROM gaps ORDER BY noticed DESC, stream LIMIT 20;
