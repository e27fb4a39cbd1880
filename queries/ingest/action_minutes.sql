-- How many calls began in each minute, and how many failed, whichever half of a call came first?
MERGE INTO actions_by_minute AS stored
USING (
    SELECT minute, run, tool, sum(calls) AS calls, sum(errors) AS errors
    FROM (
        SELECT
            minute_of(no_later_than_arrival(ts, received)) AS minute, run, tool,
            (status = 'started' OR seq NOT IN (SELECT seq FROM completed))::INTEGER AS calls,
            (status = 'error')::INTEGER AS errors
        FROM action_events
        WHERE seq > $after AND (flags IS NULL OR 'status:revised' NOT IN flags)
        UNION ALL
        -- An end that came alone was counted as the call; its start now takes that over.
        SELECT minute, run, tool, -1, 0 FROM completed WHERE status <> 'started'
    )
    GROUP BY ALL
) AS fresh ON stored.minute = fresh.minute AND stored.run = fresh.run AND stored.tool = fresh.tool
WHEN MATCHED THEN UPDATE SET
    calls = stored.calls + fresh.calls, errors = stored.errors + fresh.errors
WHEN NOT MATCHED THEN INSERT BY NAME;
