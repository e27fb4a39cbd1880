-- What was decided, newest first, and where does each stop stand?
SELECT decisions.*, made.stop, requested, was_over, acted, closed_as
FROM decisions
JOIN decision_records AS made USING (id)
LEFT JOIN stops ON stops.id = made.stop
WHERE coalesce(decisions.id = $id, true)
    AND coalesce(decisions.run = $run, true)
    AND coalesce(decisions.agent = $agent, true)
    AND ($agent IS NULL OR $run IS NOT NULL
        OR decisions.run IN (SELECT run FROM activity WHERE agent = $agent))
    AND ($alert IS NULL OR decisions.alert = $alert)
    AND coalesce(decisions.decided >= $since, true)
    AND coalesce(decisions.decided <= $until, true)
ORDER BY decisions.id DESC
LIMIT $rows;
