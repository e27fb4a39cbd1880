-- Under which run and agent is each of these ids stored, around the time of its copy?
SELECT id, epoch_us(ts) AS ts, run, agent
FROM {table}
WHERE ts BETWEEN $since AND $until AND id IN (SELECT id FROM offered)
ORDER BY seq;
