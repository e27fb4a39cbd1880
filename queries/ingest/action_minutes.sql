-- How many calls began in each minute, and how many failed, whichever half of a call came first?
MERGE INTO actions_by_minute AS stored
USING (
    WITH halves AS MATERIALIZED (
        SELECT
            seq, run, tool, status,
            minute_of(no_later_than_arrival(ts, received)) AS minute,
            -- The key that the other half of the call has; see ActionEvent.identity.
            CASE WHEN id IS NOT NULL THEN md5_number(concat_ws(
                chr(0), run, coalesce(agent, ''), id, if(status = 'started', 'end', 'start')
            )) END AS other_key
        FROM action_events
        WHERE seq > $after
    ),
    paired AS MATERIALIZED (
        SELECT
            halves.seq,
            other.seq AS other_seq,
            other.run,
            other.tool,
            other.status,
            minute_of(no_later_than_arrival(other.ts, other.received)) AS minute
        FROM action_events AS other
        JOIN halves ON other.key = halves.other_key
        WHERE $paired
    ),
    entries AS (
        SELECT
            minute, run, tool,
            (status = 'started' OR seq NOT IN (SELECT seq FROM paired))::INTEGER AS calls,
            (status = 'error')::INTEGER AS errors
        FROM halves
        UNION ALL
        -- An end that came alone was counted as the call; its start now takes that over.
        SELECT minute, run, tool, -1, 0 FROM paired WHERE status <> 'started' AND other_seq <= $after
    )
    SELECT minute, run, tool, sum(calls) AS calls, sum(errors) AS errors FROM entries GROUP BY ALL
) AS fresh ON stored.minute = fresh.minute AND stored.run = fresh.run AND stored.tool = fresh.tool
WHEN MATCHED THEN UPDATE SET
    calls = stored.calls + fresh.calls, errors = stored.errors + fresh.errors
WHEN NOT MATCHED THEN INSERT BY NAME;
