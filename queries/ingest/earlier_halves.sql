-- Which new actions complete a call whose other half is stored within this stretch?
SELECT
    fresh.seq,
    other.run,
    other.tool,
    other.status,
    minute_of(no_later_than_arrival(other.ts, other.received)) AS minute
FROM action_events AS other
JOIN action_events AS fresh
    -- See ActionEvent.identity.
    ON other.key = md5_number(concat_ws(
        chr(0), fresh.run, coalesce(fresh.agent, ''), fresh.id,
        if(fresh.status = 'started', 'end', 'start')
    ))
WHERE fresh.seq > $after AND fresh.id IS NOT NULL AND other.seq BETWEEN $first AND $last
    AND (fresh.flags IS NULL OR 'status:revised' NOT IN fresh.flags);
