-- When was each run and agent first and last heard from?
MERGE INTO activity AS stored
USING named AS fresh
ON stored.run = fresh.run AND stored.agent IS NOT DISTINCT FROM fresh.agent
WHEN MATCHED THEN UPDATE SET
    first_ts = least(stored.first_ts, fresh.first_ts),
    last_ts = greatest(stored.last_ts, fresh.last_ts),
    events = stored.events + fresh.events
WHEN NOT MATCHED THEN INSERT BY NAME;
