-- Which alerts have called for a person since a handover, and how many destinations are new?
SELECT *
FROM (
    SELECT
        count(*) FILTER (severity = 'critical') AS new_critical,
        count(*) FILTER (severity = 'warning') AS new_warning
    FROM alert_states
    WHERE coalesce(resolution, '') NOT IN ('withdrawn', 'merged')
        AND id IN (
            SELECT alert FROM alert_log
            WHERE logged > $as_of AND change IN ('opened', 'reopened', 'raised')
        )
), (
    SELECT count(*) AS new_destinations
    FROM (
        SELECT 1 FROM contacts
        WHERE reports > 0 AND verdict <> 'answered'
        GROUP BY run, destination
        HAVING min(first_ts) > $as_of AND min(first_ts) <= $now
    )
);
