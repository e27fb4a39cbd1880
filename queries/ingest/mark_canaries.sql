-- Which canaries do these stored events turn out to hold?
UPDATE {table} AS stored
SET canaries = fresh.canaries
FROM fresh
WHERE stored.seq BETWEEN $first AND $last AND stored.seq = fresh.seq;
