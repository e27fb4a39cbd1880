-- Who was the first to take a stop?
UPDATE stops SET delivered = $now, delivered_by = $by WHERE id = $id AND delivered IS NULL;
