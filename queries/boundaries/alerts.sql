-- Which unresolved alerts say that a boundary has failed?
SELECT id, run, title
FROM alerts
WHERE state <> 'resolved' AND severity = 'critical' AND rule IN ('boundary-breach', 'boundary-open')
    AND first_ts <= $now + INTERVAL 1 MINUTE  -- a sender's clock may be ahead
ORDER BY first_ts DESC, id
LIMIT $rows;
