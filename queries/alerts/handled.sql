-- name: scope_terms
-- Which agents and destinations does each of these alerts have now, with their bytes and any write?
CREATE OR REPLACE TEMP MACRO scope_of(ids) AS TABLE
WITH members AS MATERIALIZED (
    -- Where a policy speaks of whole names, another name under the same domain is another place.
    SELECT DISTINCT alert, run, agent, destination,
        CASE WHEN has_tag(rule, 'breach') OR has_tag(rule, 'write') THEN host END AS host
    FROM alert_sightings
    WHERE alert IN (SELECT unnest(ids))
)
SELECT
    members.*,
    (
        SELECT sum(bytes_out) FROM contacts AS c
        WHERE c.destination = members.destination
            AND c.run IS NOT DISTINCT FROM members.run
            AND c.agent IS NOT DISTINCT FROM members.agent
    ) AS bytes,
    EXISTS (
        FROM sightings AS s
        WHERE has_tag(s.rule, 'write')
            AND s.destination = members.destination
            AND s.run IS NOT DISTINCT FROM members.run
    ) AS wrote
FROM members;

-- name: record_scope
-- What does this alert hold, as a person handles it? One with no sightings holds what it names.
INSERT INTO handled_scope BY NAME
FROM scope_of([$id::BIGINT])
UNION ALL BY NAME
SELECT id AS alert, run, agent, destination, false AS wrote 
FROM alert_states
WHERE id = $id AND id NOT IN (SELECT alert FROM alert_sightings);

-- name: drop_scope
-- Which alerts no longer count as handled?
DELETE FROM handled_scope WHERE alert IN (SELECT id FROM alerts_to_drop);

-- name: scopes_with_traffic
-- Which handled alerts has traffic touched since a watermark?
SELECT DISTINCT alert
FROM handled_scope
SEMI JOIN (FROM contacts WHERE seq > $after) AS c
    -- A report that is attributed afresh changes who is in an alert, even one that names no place.
    ON c.run IS NOT DISTINCT FROM handled_scope.run AND coalesce(c.destination = handled_scope.destination, true);

-- name: scopes_written_to
-- Which handled alerts hold a place that has since been written to?
SELECT DISTINCT alert
FROM handled_scope
SEMI JOIN (FROM sightings WHERE has_tag(rule, 'write')) AS s
    ON s.destination = handled_scope.destination AND s.run IS NOT DISTINCT FROM handled_scope.run
WHERE NOT wrote;

-- name: outgrown
-- Which of these handled alerts now hold more than was handled, and what is the most important addition?
WITH held AS MATERIALIZED (
    FROM scope_of(coalesce($among::BIGINT[], (SELECT list(DISTINCT alert) FROM handled_scope)))
    WHERE alert IN (SELECT alert FROM handled_scope)
),
places AS (
    SELECT alert, destination, sum(bytes) AS bytes, bool_or(wrote) AS wrote
    FROM held WHERE destination IS NOT NULL GROUP BY ALL
),
handled AS (SELECT alert, destination, sum(bytes) AS bytes, bool_or(wrote) AS wrote FROM handled_scope GROUP BY ALL),
growth (alert, rank, growth, subject, bytes) AS (
    SELECT alert, 1, 'agent', coalesce(agent, 'of the run ' || run), NULL
    FROM (SELECT alert, run, agent FROM held EXCEPT SELECT alert, run, agent FROM handled_scope)
    WHERE agent IS NOT NULL OR run IS NOT NULL
    UNION ALL
    SELECT alert, 2, 'destination', destination, NULL FROM places ANTI JOIN handled USING (alert, destination)
    UNION ALL
    SELECT alert, 5, 'destination', coalesce(host, 'another name under ' || destination), NULL
    FROM (SELECT alert, destination, host FROM held EXCEPT SELECT alert, destination, host FROM handled_scope)
    WHERE destination IS NOT NULL
    UNION ALL
    SELECT alert, if(first_write, 3, 4), if(first_write, 'write', 'bytes'), destination, bytes
    FROM (
        SELECT places.*, places.wrote AND NOT handled.wrote AS first_write,
            -- Ten times zero is zero, so a kilobyte is used instead.
            places.bytes >= 10 * coalesce(nullif(handled.bytes, 0), 1000) AS tenfold
        FROM places JOIN handled USING (alert, destination)
    )
    WHERE first_write OR tenfold
)
SELECT DISTINCT ON (alert) alert, growth, subject, bytes
FROM growth
JOIN alert_states ON id = alert
-- What is expected, and was resolved as such, stays closed.
WHERE NOT (severity = 'info' AND resolution IS NOT DISTINCT FROM 'expected')
ORDER BY alert, rank, subject;
