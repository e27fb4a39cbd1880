-- What did a person last write on each of these alerts?
SELECT alert, arg_max(who, rowid) AS who, arg_max(said, rowid) AS note
FROM (
    SELECT *, rowid,
        if(change IN ('snoozed', 'resolved'), regexp_extract(note, '(?s)^.*?: (.*)', 1), note) AS said
    FROM alert_log
    WHERE who IS NOT NULL AND logged <= $until
        AND change IN ('acknowledged', 'snoozed', 'resolved', 'noted')
        AND NOT starts_with(note, 'decided to ')
        AND list_contains($ids::BIGINT[], alert)
)
WHERE said <> ''
GROUP BY alert;
