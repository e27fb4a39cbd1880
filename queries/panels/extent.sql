-- From when to when is there anything to show?
SELECT min(first_ts), least(max(last_ts), $now)
FROM (
    SELECT run, first_ts, last_ts FROM activity
    UNION ALL
    SELECT run, first_ts, last_ts FROM contacts WHERE reports > 0
)
WHERE $run IS NULL OR run = $run
HAVING count(*) > 0;
