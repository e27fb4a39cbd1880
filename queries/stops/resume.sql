-- Which stop's agent or run has started again without ever having ended?
UPDATE stops SET started_by = $started_by WHERE id = $id;
