-- Whom and what does each of these alerts hold now, with the bytes sent there and whether any was a write?
CREATE OR REPLACE TEMP MACRO holdings(ids) AS TABLE
WITH members AS MATERIALIZED (
    -- Where a policy speaks of whole names, another name under the same domain is another place.
    SELECT DISTINCT alert, run, agent, destination,
        CASE WHEN rule IN ('boundary-breach', 'outside-write') THEN host END AS host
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
        WHERE s.rule = 'outside-write'
            AND s.destination = members.destination
            AND s.run IS NOT DISTINCT FROM members.run
    ) AS wrote
FROM members;
