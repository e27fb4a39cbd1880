-- When did runwatch know that it could not see a source or a sensor, and what input did it lose?
WITH blind AS (
    FROM alert_states WHERE rule = 'blind' AND (key ->> 0) NOT IN ('rejects', 'gap')
),
spells AS (
    SELECT title, first_ts AS since, NULL AS until FROM blind WHERE state <> 'resolved'
    UNION ALL
    SELECT title, alert_log.first_ts, logged
    FROM alert_log
    JOIN blind ON alert = blind.id
    WHERE change = 'cleared'
)
SELECT title, since, least(until, $until) AS until, coalesce(until > $until, true) AS ongoing
FROM spells
WHERE since <= $until AND coalesce(spells.until > $since, true)
ORDER BY since;
