-- Which waiting rows are for a target that the policy has replaced with another?
UPDATE outbox SET state = 'readdressed', finished = $now
WHERE state = 'waiting'
    AND audience IN (SELECT audience FROM targets)
    AND (audience, target) NOT IN (SELECT (audience, target) FROM targets)
RETURNING id;
