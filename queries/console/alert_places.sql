-- In which runs, and at which places, was an alert seen? A whole name is the narrower place.
SELECT run, coalesce(host, destination) AS place, count(*) OVER () AS total
FROM alert_sightings
WHERE alert = $id AND run IS NOT NULL AND expected IS NULL
GROUP BY run, place
ORDER BY min(first_ts), run, place
LIMIT $rows;
