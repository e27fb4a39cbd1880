-- Whose commands keep succeeding against outside hosts that no sensor shows?
WITH asked AS MATERIALIZED (
    FROM requests_since($since - to_seconds($window_s + $patience_s + 7260))
    WHERE is_outside(zone) AND verb NOT IN ('BROWSE', 'REMOTE', 'MAIL')
),
succeeded AS MATERIALIZED (
    SELECT a.seq, a.run, a.agent, a.host, a.destination, a.input, a.ts AS began, coalesce(e.ts, a.ts) AS ended
    FROM asked AS a
    LEFT JOIN (
        SELECT run, agent, id, ts FROM action_events
        WHERE status = 'ok' AND ts >= (SELECT min(ts) FROM asked WHERE status = 'started')
    ) AS e
        ON a.status = 'started' AND a.run = e.run AND a.id = e.id AND a.agent IS NOT DISTINCT FROM e.agent
        AND e.ts <= a.ts + INTERVAL 1 HOUR
    WHERE a.status = 'ok' OR e.ts IS NOT NULL
),
-- A refusal counts as seen, and so does a bare address, which may be that host's.
shown AS MATERIALIZED (
    SELECT DISTINCT run, agent, if(host IS NULL, '', destination) AS place, dest_ip, minute_of(ts) AS minute
    FROM network_events
    WHERE ts >= (SELECT min(began) FROM succeeded) - INTERVAL 16 MINUTE
        AND (kind <> 'dns' OR verdict <> 'allowed')
        AND (destination IN (SELECT destination FROM succeeded) OR dest_ip IN (SELECT host FROM succeeded)
            OR host IS NULL AND is_outside(zone))
),
unseen AS (
    SELECT run, agent, ended, min(host) AS host, min(input) AS input, ended + to_seconds($patience_s) AS due
    FROM succeeded AS s
    WHERE NOT EXISTS (
        FROM (SELECT run, agent, minute, unnest([place, dest_ip]) AS place FROM shown) AS n
        WHERE n.place = s.destination AND coalesce(n.run = s.run, true) AND coalesce(n.agent = s.agent, true)
            AND n.minute BETWEEN s.began - INTERVAL 15 MINUTE AND s.ended + to_seconds($patience_s - 60)
    ) AND NOT EXISTS (
        FROM shown AS n
        WHERE n.place = '' AND n.run = s.run AND coalesce(n.agent = s.agent, true)
            AND n.minute BETWEEN minute_of(s.began - INTERVAL 5 SECOND) AND s.ended + INTERVAL 30 SECOND
    )
    GROUP BY run, agent, seq, ended
),
counted AS (
    SELECT *, count(*) OVER lately AS commands, min(ended) OVER lately AS first_ts
    FROM unseen
    WINDOW lately AS (PARTITION BY run ORDER BY ended RANGE to_seconds($window_s) PRECEDING)
)
SELECT
    to_json([c.run]) AS key,
    c.run,
    agent,
    format('{} keeps reaching outside hosts, such as {}, and no sensor sees it', who(c.run, agent, NULL), min(host)) AS title,
    min(input) AS detail,
    min(first_ts) AS first_ts,
    tick AS detected_ts,
    count(*) AS count
FROM (FROM counted WHERE commands >= $commands) AS c
ASOF JOIN ticks_since($since - INTERVAL 1 HOUR) AS t ON c.run = t.run AND due <= tick
WHERE tick <= due + INTERVAL 1 HOUR
GROUP BY c.run, agent, tick;
