-- Whom and what does each alert hold now, with the bytes sent there and whether any was a write?
CREATE OR REPLACE TEMP MACRO holdings(only_alert) AS TABLE
WITH members AS MATERIALIZED (
    -- Where a policy speaks of whole names, another name under the same domain is another place.
    SELECT DISTINCT alert, run, agent, destination,
        CASE WHEN rule IN ('boundary-breach', 'outside-write') THEN host END AS host
    FROM alert_sightings
    WHERE if(only_alert IS NULL, alert IN (SELECT alert FROM cover), alert = only_alert)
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
