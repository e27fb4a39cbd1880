-- What became of each source's records?
MERGE INTO tallies AS stored
USING (
    SELECT source, outcome, sum(count) AS count, max(latest) AS latest,
        last(latest_reason) AS latest_reason
    FROM outcomes
    GROUP BY source, outcome
) AS fresh ON stored.source = fresh.source AND stored.outcome = fresh.outcome
WHEN MATCHED THEN UPDATE SET
    count = stored.count + fresh.count, latest = fresh.latest, latest_reason = fresh.latest_reason
WHEN NOT MATCHED THEN INSERT BY NAME;
