-- How has each way of carrying the open stops gone?
SELECT stop, way, finished, error
FROM stop_attempts
WHERE stop IN (SELECT id FROM stops WHERE closed IS NULL AND requested > $since);
