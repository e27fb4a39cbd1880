-- What has just been decided?
INSERT INTO decision_records
SELECT coalesce(max(id), 0) + 1, $now, $decision, $run, $agent, $alert, $who, $reason, $automatic, $stop
FROM decision_records
RETURNING id;
