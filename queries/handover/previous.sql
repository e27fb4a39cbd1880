-- Which was the last handover before this time that covered these runs?
SELECT since, until, accepted
FROM handovers
WHERE until < $until AND (len(runs) = 0 OR (len($runs::VARCHAR[]) > 0 AND list_has_all(runs, $runs::VARCHAR[])))
ORDER BY until DESC, id DESC
LIMIT 1;
