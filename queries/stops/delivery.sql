-- name: open
-- Which stops are still to be confirmed, and who first asked for each?
SELECT
    stops.*,
    first.id AS decision, first.who, first.reason, first.alert, first.problem
FROM stops
JOIN (SELECT stop, min(id) AS id FROM decision_records GROUP BY stop) AS made ON made.stop = stops.id
JOIN decisions AS first ON first.id = made.id
-- One that was confirmed at once still has its webhook and its command to come.
WHERE (closed IS NULL AND (stops.confirmed IS NULL OR requested > $fresh))
    -- One that was withdrawn too late may yet take effect.
    OR (closed_as = 'withdrawn' AND stops.delivered IS NOT NULL AND closed > $fresh)
ORDER BY first.id;

-- name: attempt
-- How did one way of delivering a stop go?
MERGE INTO stop_attempts AS stored
USING (SELECT $id AS stop, $way AS way, $now AS finished, $error::VARCHAR AS error) AS fresh
ON stored.stop = fresh.stop AND stored.way = fresh.way
WHEN MATCHED THEN UPDATE SET finished = fresh.finished, error = fresh.error
WHEN NOT MATCHED THEN INSERT BY NAME;

-- name: attempts
-- How has each way of delivering the open stops gone?
SELECT stop, way, finished, error
FROM stop_attempts
WHERE stop IN (SELECT id FROM stops WHERE closed IS NULL AND requested > $since);

-- name: deliver
-- Who was the first to take a stop?
UPDATE stops SET delivered = $now, delivered_by = $by WHERE id = $id AND delivered IS NULL;
