-- Which pages seem to have been sent in the future, so that a pause after them would not end?
UPDATE outbox SET finished = $now WHERE finished > $now;
