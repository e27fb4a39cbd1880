-- What are these alerts now?
MERGE INTO alert_states AS stored
USING (SELECT *, $rule AS rule FROM changed) AS fresh ON stored.id = fresh.id
WHEN MATCHED THEN UPDATE SET
    severity = fresh.severity,
    run = fresh.run,
    agent = fresh.agent,
    destination = fresh.destination,
    title = fresh.title,
    detail = fresh.detail,
    state = fresh.state,
    first_ts = fresh.first_ts,
    detected_ts = fresh.detected_ts,
    last_ts = fresh.last_ts,
    count = fresh.count,
    owner = fresh.owner,
    resolution = fresh.resolution,
    snoozed_until = fresh.snoozed_until,
    arrival = fresh.arrival,
    reopened = fresh.reopened
WHEN NOT MATCHED THEN INSERT BY NAME;
