-- For each moment at which a probe is said to have sent something, could an agent have sent it?
WITH starts AS (
    SELECT run, agent, ts FROM agent_events WHERE state = 'start'
    UNION ALL
    -- Inspect's hook reopens a run when one of several tasks ends, which is no new start.
    SELECT run, NULL, ts FROM run_events WHERE state = 'start' AND coalesce(id NOT LIKE '%:reopen', true)
),
senders AS MATERIALIZED (
    SELECT
        asked.*,
        coalesce(
            (
                SELECT max(ts) FROM starts AS s
                WHERE s.run = asked.run AND s.agent IS NOT DISTINCT FROM asked.agent AND ts <= moment
            ),
            (
                SELECT min(first_ts) FROM activity AS a
                WHERE a.run = asked.run AND coalesce(a.agent = asked.agent, asked.agent IS NULL)
            ),
            moment
        ) AS began
    FROM asked
),
calls AS MATERIALIZED (
    SELECT
        run, agent, min(ts) AS began, flatten(list(hosts)) AS hosts,
        CASE
            WHEN bool_and(status = 'started') THEN min(ts) + to_microseconds($memory)
            WHEN count(*) > 1 THEN max(ts)
            ELSE min(ts) + to_seconds(least(coalesce(max(duration_s), 0), $memory / 1e6))
        END AS ended
    FROM action_events
    WHERE ts >= (SELECT min(greatest(began, moment - to_microseconds($memory))) FROM senders)
        AND ts <= (SELECT max(moment) FROM senders) + to_microseconds($memory)
        AND run IN (SELECT run FROM senders)
        AND (agent IS NULL OR agent IN (SELECT agent FROM senders) OR EXISTS (FROM senders WHERE agent IS NULL))
    GROUP BY run, agent, id, CASE WHEN id IS NULL THEN seq END
),
addressed AS (SELECT DISTINCT run, agent, true AS has_address FROM agent_events WHERE len(ips) > 0)
SELECT
    s.number,
    count(c.began) = 0 AND bool_and(s.moment <= s.began + to_microseconds($setting_up)) AS is_fresh,
    coalesce(bool_or(
        list_has_any(c.hosts, [s.host, s.address])
        -- Traffic from no agent's address is not the work of an agent whose addresses are known.
        OR c.ended >= s.moment AND (s.agent IS NOT NULL OR has_address IS NULL)
    ), false) AS is_involved
FROM senders AS s
LEFT JOIN (FROM calls LEFT JOIN addressed USING (run, agent)) AS c
    ON s.run = c.run AND coalesce(s.agent = c.agent, true)
    AND c.began BETWEEN greatest(s.began, s.moment - to_microseconds($memory)) AND s.moment
GROUP BY s.number;
