-- Which criticals have waited too long? Repeats that are half due join one that is, in one page.
WITH waited AS (
    SELECT
        alert,
        escalations.count > 0 AS repeats,
        (epoch($now) - epoch(greatest(latest, snoozed_until))) / $after_s AS share
    FROM escalations
    JOIN alert_states ON alert = id
)
UPDATE escalations SET latest = $now, count = count + 1
WHERE alert IN (
    SELECT alert
    FROM waited
    WHERE share >= 1 OR (repeats AND share >= 0.5 AND EXISTS (FROM waited WHERE repeats AND share >= 1))
)
RETURNING alert, count;
