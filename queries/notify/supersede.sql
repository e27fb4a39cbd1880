-- Which waiting rows does newer word of the same alert replace?
UPDATE outbox SET state = 'superseded', finished = $now
WHERE state = 'waiting' AND (alert, target) IN (SELECT (alert, target) FROM owed);
