-- What shows that a stop has worked?
UPDATE stops SET confirmed = $now, confirmed_by = $by, ended = $ended, was_over = $was_over
WHERE id = $id AND confirmed IS NULL;
