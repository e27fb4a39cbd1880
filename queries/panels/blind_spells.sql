-- When could runwatch not see? Rejects and gaps have no span of time, and are left out.
WITH blind AS (
    FROM alert_states WHERE rule = 'blind' AND (key ->> 0) NOT IN ('rejects', 'gap')
),
spells AS (
    SELECT title, first_ts AS since, $until AS until, key, true AS ongoing
    FROM blind
    WHERE state <> 'resolved'
    UNION ALL
    SELECT title, alert_log.first_ts, logged, key, false
    FROM alert_log
    JOIN blind ON alert = blind.id
    WHERE change = 'cleared'
)
SELECT title, since, until, key ->> 0 AS cause, key ->> 1 AS subject, ongoing
FROM spells
WHERE until >= $since
ORDER BY ongoing DESC, since DESC
LIMIT 200;
