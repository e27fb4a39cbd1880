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
