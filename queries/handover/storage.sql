-- name: keep
-- Under which number is this handover kept?
INSERT INTO handovers
SELECT
    coalesce(max(id), 0) + 1, $written, $who, $scheduled, $since, $until, $zone, $runs, $tone, $word,
    $verdict, $todos, $notes, $synthetic, NULL, NULL
FROM handovers
RETURNING id;

-- name: keep_document
-- What did this handover say, word for word?
INSERT INTO handover_documents VALUES ($id, $html, $markdown, $library);

-- name: keep_library
-- Which script draws the charts of the handovers that name this digest?
INSERT INTO chart_libraries VALUES ($digest, $script);

-- name: kept
-- Which handovers are kept, newest first, and how did sending each go?
SELECT
    handovers.*,
    coalesce(sent_to, []) AS sent_to,
    coalesce(unsent, []) AS unsent
FROM handovers
LEFT JOIN (
    SELECT
        handover,
        list(label ORDER BY label) FILTER (state = 'sent') AS sent_to,
        list(
            concat(label, ': ', error, if(state = 'waiting', '; it will be tried again', '; given up'))
            ORDER BY label
        ) FILTER (state IN ('waiting', 'abandoned') AND error IS NOT NULL) AS unsent
    FROM handover_deliveries
    GROUP BY handover
) ON handover = id
WHERE $id IS NULL OR id = $id
ORDER BY id DESC
LIMIT $rows;

-- name: accept
-- Who takes over with this handover?
UPDATE handovers SET accepted = $now, accepted_by = $who WHERE id = $id AND accepted IS NULL;

-- name: document
-- What did a kept handover say, and which script draws its charts?
SELECT html, markdown, script
FROM handover_documents
JOIN chart_libraries ON digest = library
WHERE handover = $id;

-- name: has_library
-- Is this version of the chart library kept?
SELECT EXISTS (FROM chart_libraries WHERE digest = $digest);

-- name: later_accepted
-- Has a later handover of the same runs been accepted?
SELECT max(later.id)
FROM handovers AS this
JOIN handovers AS later ON later.id > this.id AND later.runs = this.runs AND later.until >= this.until
WHERE this.id = $id AND this.accepted IS NULL AND later.accepted IS NOT NULL;

-- name: previous
-- Which was the last handover before this time that covered these runs?
SELECT since, until, accepted
FROM handovers
WHERE until < $until AND (len(runs) = 0 OR (len($runs::VARCHAR[]) > 0 AND list_has_all(runs, $runs::VARCHAR[])))
ORDER BY until DESC, id DESC
LIMIT 1;

-- name: earlier_notes
-- What did the last try at this shift's handover say, if nobody accepted it?
SELECT notes, who
FROM handovers
WHERE since = $since AND accepted IS NULL AND NOT scheduled AND notes <> ''
ORDER BY id DESC
LIMIT 1;

-- name: last_notes
-- What did a person last write on each of these alerts?
SELECT alert, arg_max(who, rowid) AS who, arg_max(written, rowid) AS note
FROM (
    SELECT *, rowid,
        if(change IN ('snoozed', 'resolved'), regexp_extract(note, '(?s)^.*?: (.*)', 1), note) AS written
    FROM alert_log
    WHERE who IS NOT NULL AND logged <= $until
        AND change IN ('acknowledged', 'snoozed', 'resolved', 'noted')
        AND NOT starts_with(note, 'decided to ')
        AND list_contains($ids::BIGINT[], alert)
)
WHERE written <> ''
GROUP BY alert;

-- name: latest_notes
-- Which notes did a person last hand over during this shift?
SELECT id, who, notes FROM handovers
WHERE NOT scheduled AND notes <> '' AND written > $since AND written <= $now
ORDER BY id DESC
LIMIT 1;
