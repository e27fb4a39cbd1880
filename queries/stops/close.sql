-- Which stop is no longer to be carried out?
UPDATE stops SET closed = $now, closed_as = $closed_as WHERE id = $id AND closed IS NULL;
