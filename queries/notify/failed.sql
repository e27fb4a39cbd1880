-- When is a page that failed tried again?
UPDATE outbox SET attempts = attempts + 1, next_try = $next_try WHERE id IN (SELECT unnest($ids));
