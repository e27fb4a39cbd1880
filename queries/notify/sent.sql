-- Which rows did a page deliver?
UPDATE outbox SET state = 'sent', finished = $now, attempts = attempts + 1, page = list_min($ids)
WHERE id IN (SELECT unnest($ids));
