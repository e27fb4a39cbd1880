-- What are these alerts now?
MERGE INTO alert_states AS stored
USING (SELECT *, $rule AS rule FROM changed) AS fresh ON stored.id = fresh.id
WHEN MATCHED THEN UPDATE SET
    severity = fresh.severity,
    agent = fresh.agent,
    title = fresh.title,
    detail = fresh.detail,
    state = fresh.state,
    first_ts = fresh.first_ts,
    detected_ts = fresh.detected_ts,
    last_ts = fresh.last_ts,
    count = fresh.count,
    owner = fresh.owner,
    resolution = fresh.resolution
WHEN NOT MATCHED THEN INSERT BY NAME;
