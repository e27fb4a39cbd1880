-- Which of these older alerts has an import just added to, while nothing live has? What it added
-- may lie anywhere in event time, so this goes by the order in which events were stored.
WITH members AS MATERIALIZED (
    SELECT DISTINCT id, run, agent, destination,
        -- One that an import reopened stays the import's until something live follows.
        if(arrival = 'import', 0, $after) AS after
    FROM alert_sightings
    JOIN asked ON id = alert
),
recent AS NOT MATERIALIZED (SELECT min(after) FROM members),
at_places AS (
    SELECT seq, source, run, destination FROM network_events WHERE seq > (FROM recent)
    UNION ALL
    SELECT seq, source, run, destination
    FROM (SELECT seq, source, run, unnest(hosts) AS host FROM action_events WHERE seq > (FROM recent))
    JOIN (SELECT DISTINCT run, destination FROM members) USING (run)
    WHERE ends_with('.' || host, '.' || destination)
),
evidence AS (
    SELECT members.id, after, seq, source
    FROM (SELECT DISTINCT id, run, destination, after FROM members) AS members
    JOIN at_places AS e ON e.destination = members.destination AND e.run IS NOT DISTINCT FROM members.run
    UNION ALL
    SELECT members.id, after, seq, source
    FROM members
    JOIN events AS e ON e.run = members.run AND e.agent IS NOT DISTINCT FROM members.agent
    WHERE destination IS NULL AND seq > (FROM recent) AND list_contains($reads, type)
)
SELECT id
FROM evidence
WHERE seq > after
GROUP BY id
HAVING arg_max(source, seq) = $imports AND NOT bool_or(source <> $imports AND seq > $live_after);
