-- Which stop of exactly this agent or run is the latest that has not been closed?
SELECT
    *,
    EXISTS (FROM stop_attempts WHERE stop = stops.id AND error IS NOT NULL) AS has_failed,
    EXISTS (
        FROM events
        WHERE type = if(stops.agent IS NULL, 'run', 'agent') AND type IN ('run', 'agent')
            AND run = $run AND ($agent IS NULL OR agent = $agent) AND ts > stops.ended
    ) AS is_history
FROM stops
WHERE run = $run AND agent IS NOT DISTINCT FROM $agent AND closed IS NULL
ORDER BY requested DESC
LIMIT 1;
