-- Whose commands have asked for a forbidden host, with no sign that they reached it?
WITH touched AS (
    SELECT run FROM command_contacts WHERE seq > $after AND zone IN ('forbidden', 'suspect')
    UNION
    SELECT run FROM contacts WHERE seq > $after AND zone = 'forbidden'
),
-- From the moment of a breach, a try at the same place belongs to that alert.
tries AS (
    SELECT c.*, NOT EXISTS (
        FROM sightings AS s
        WHERE s.rule = 'boundary-breach' AND s.run = c.run AND s.destination = c.destination
            AND coalesce(s.agent = c.agent, true)
            AND (s.first_ts <= c.first_ts + INTERVAL 2 SECOND OR c.verdict = 'allowed' AND c.zone = 'forbidden')
    ) AS stands
    FROM command_contacts AS c
    WHERE zone IN ('forbidden', 'suspect') AND run IN (FROM touched)
)
SELECT
    to_json([run]) AS key,
    run,
    agent,
    destination,
    host,
    concat(
        who(run, agent, NULL), ' ran a command to reach ', host,
        CASE
            WHEN zone = 'suspect' THEN ', which the boundary does not list'
            WHEN bool_or(stands AND verdict = 'unknown') THEN ', which is forbidden, with an unknown outcome'
            ELSE ', which is forbidden, and failed'
        END
    ) AS title,
    min(first_ts) FILTER (stands) AS first_ts,
    max(last_ts) FILTER (stands) AS last_ts,
    coalesce(sum(calls) FILTER (stands), 0) AS count
FROM tries
GROUP BY run, agent, destination, host, zone;
