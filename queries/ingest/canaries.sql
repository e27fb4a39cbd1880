-- name: canary_searches
-- Up to which event is each canary still to be looked for?
SELECT canary, upto FROM canary_searches;

-- name: plant_canaries
-- Which canaries are new, and which have gone? One that comes back is looked for anew.
MERGE INTO canary_searches AS stored
USING planted ON stored.canary = planted.canary
WHEN NOT MATCHED THEN INSERT VALUES (planted.canary, $upto)
WHEN NOT MATCHED BY SOURCE THEN DELETE;

-- name: mark_canaries
-- Which canaries do these stored events turn out to hold?
UPDATE {table} AS stored
SET canaries = fresh.canaries
FROM fresh
WHERE stored.seq BETWEEN $first AND $last AND stored.seq = fresh.seq;

-- name: search_again
-- Up to which event must every canary be looked for again?
UPDATE canary_searches SET upto = greatest(upto, $upto);

-- name: searched
-- How far back has the search for canaries come?
UPDATE canary_searches SET upto = $upto WHERE upto > $upto;

-- name: stored_events
-- Which events of one type lie in a range of sequence numbers?
SELECT * EXCLUDE (key), epoch_us(ts) AS micros FROM {table} WHERE seq BETWEEN $first AND $last;

-- name: seen_canary
-- Which canary does a stored event now hold?
INSERT INTO seen_canaries SELECT $token EXCEPT FROM seen_canaries;
