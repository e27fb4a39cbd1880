-- name: seal
-- Which sightings may depend on this part's events? Another run's does, if they share a problem.
INSERT INTO sealed_sightings
SELECT DISTINCT $id, rule, digest
FROM sightings
SEMI JOIN (
    FROM sightings
    WHERE if(
        $run::VARCHAR IS NULL,
        -- Traffic of no run is also the evidence that an ended run went on.
        (run IS NULL OR run IN (SELECT run FROM absent_parts)) AND first_ts <= $until AND last_ts >= $since,
        run = $run
    )
) AS own USING (rule, key);

-- name: unseal
-- Which sightings can the rules evaluate again?
DELETE FROM sealed_sightings WHERE part = $id;

-- name: sighted_runs
-- Which archived runs has a rule sighted within their archived time?
SELECT run, max(until) AS until, max(upto) AS upto, bool_and(state = 'archived') AS is_at_rest
FROM absent_parts
WHERE run IN (SELECT run FROM found)
GROUP BY run
HAVING max(until) >= (SELECT min(detected_ts) FROM found WHERE found.run = absent_parts.run);

-- name: has_news
-- Has this run had an event, or been given a report, since it was archived?
SELECT EXISTS (FROM events WHERE run = $run AND seq > $upto)
    OR ($is_at_rest AND EXISTS (FROM network_events WHERE run = $run));

-- name: admitted
-- Which sightings are not of a closed run's archived time?
FROM found ANTI JOIN closed ON found.run = closed.run AND found.detected_ts <= closed.until;
