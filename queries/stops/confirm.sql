-- What shows that a stop has worked?
UPDATE stops
-- The harness's clock may be ahead, and what was already known is no sign of acting after the end.
SET confirmed = $now, confirmed_by = $by, ended = greatest($ended, alive), was_over = $was_over
WHERE id = $id AND confirmed IS NULL;
