-- What does it take to know an archived event again, to find and mask canaries, and to share a run?

-- One digest for each archived event that had a key.
CREATE TABLE archived_keys (part VARCHAR, digest UBIGINT);

-- The last event stored before the part's digests were. Until then, its events could be stored again.
ALTER TABLE archive_parts ADD COLUMN keyed_after BIGINT;

CREATE OR REPLACE VIEW absent_parts AS
FROM archive_parts WHERE state IN ('leaving', 'archived', 'returning');

-- Each of the policy's canaries, by a digest. Events up to `upto` are still to be searched for it.
CREATE TABLE canary_searches (canary UBIGINT, upto BIGINT);

-- It gains `requests`.
CREATE OR REPLACE VIEW actions AS
SELECT
    coalesce(min(ts) FILTER (status = 'started'), min(ts)) AS ts,
    run,
    agent,
    id,
    arg_min(tool, status <> 'started') AS tool,
    arg_min(input, status <> 'started') AS input,
    arg_min(status, status = 'started') AS status,
    arg_min(output, status = 'started') AS output,
    coalesce(
        max(duration_s),
        CASE WHEN count(*) > 1 THEN epoch(max(ts)) - epoch(min(ts)) END
    ) AS duration_s,
    list_distinct(flatten(list(hosts))) AS hosts,
    list_distinct(flatten(list(flags))) AS flags,
    arg_min(sensor, status <> 'started') AS sensor,
    reduce(list(extra ORDER BY status <> 'started') FILTER (extra IS NOT NULL),
        lambda earlier, later: json_merge_patch(earlier, later)::VARCHAR) AS extra,
    min(seq) AS seq,
    -- The end's output may name a host that the start could not.
    arg_min(requests, status = 'started') FILTER (len(requests) > 0) AS requests
FROM action_events
GROUP BY run, agent, id, CASE WHEN id IS NULL THEN seq END;

-- Inbound connections, NAT64, kept addresses and odd names are judged differently from now on.
INSERT INTO doubts
SELECT (SELECT max(seq) FROM changes), 'policy', NULL, min(opened), max(opened)
FROM network_events
HAVING count(*) > 0;

-- The tokens that stored events hold anyway, so that they can be masked without the policy file.
CREATE TABLE seen_canaries (token VARCHAR);

-- Ends that came while another harness was still at work on the run, and so did not end it.
CREATE TABLE early_ends (seq BIGINT);

CREATE VIEW run_marks AS FROM run_events ANTI JOIN early_ends USING (seq);

CREATE OR REPLACE VIEW started_runs AS
WITH seen AS (
    SELECT run, min(first_ts) AS first_seen, max(last_ts) AS last_seen, count(agent) AS agents
    FROM activity
    GROUP BY run
),
declared AS (
    SELECT
        run,
        min(ts) FILTER (state = 'start') AS started,
        CASE WHEN arg_max(state, (ts, state = 'end')) = 'end' THEN max(ts) END AS ended,
        arg_max(task, ts) AS task,
        arg_max(model, ts) AS model,
        arg_max(planned_hours, ts) AS planned_hours,
        arg_max(harness_id, ts) AS harness_id
    FROM run_marks
    GROUP BY run
)
SELECT
    run,
    CASE WHEN ended IS NULL THEN 'running' ELSE 'ended' END AS state,
    coalesce(started, first_seen) AS started,
    ended, first_seen, last_seen, agents, task, model, planned_hours, harness_id
FROM seen
LEFT JOIN declared USING (run);

ALTER TABLE doubts RENAME TO stale_ranges;
ALTER TABLE cover RENAME TO handled_scope;
ALTER TABLE summons RENAME TO notification_queue;
ALTER TABLE paging_position RENAME TO notification_position;
ALTER TABLE notification_position RENAME summons TO last_id;
ALTER TABLE page_targets RENAME TO notification_targets;

-- Each rule's `tags`, for SQL to read. A monitor writes them when it loads its rules, and these rows
-- are for the alerts that are already stored.
CREATE TABLE rule_tags (rule VARCHAR, tag VARCHAR);
INSERT INTO rule_tags VALUES
    ('boundary-breach', 'breach'), ('boundary-breach', 'failed-boundary'),
    ('boundary-open', 'failed-boundary'), ('outside-write', 'write'), ('new-destination', 'context');

CREATE MACRO has_tag(rule_name, wanted) AS rule_name IN (SELECT r.rule FROM rule_tags AS r WHERE r.tag = wanted);

-- Each answered request to the model monitor. `upto` is NULL if its steps must be read again.
CREATE TABLE review_records (
    id BIGINT, reviewed TIMESTAMPTZ, run VARCHAR, agent VARCHAR, model VARCHAR, upto BIGINT, steps BIGINT,
    score INTEGER, reason VARCHAR, step_ts TIMESTAMPTZ, step_seq BIGINT, input_tokens BIGINT, output_tokens BIGINT
);

CREATE VIEW reviews AS
SELECT reviewed, run, nullif(agent, '') AS agent, model, steps, score, reason, step_ts, step_seq, input_tokens, output_tokens
FROM review_records;

-- Where commands went, as their output shows. A success at a forbidden host has a row of its own,
-- with the end's number in `call`, so that it can be held against what sensors saw at that moment.
CREATE TABLE command_contacts (
    run VARCHAR,
    agent VARCHAR,
    host VARCHAR,
    destination VARCHAR,
    boundary VARCHAR,
    zone VARCHAR,
    verdict VARCHAR,  -- allowed, failed or unknown, as in `contacts`
    call BIGINT,
    began TIMESTAMPTZ,
    first_ts TIMESTAMPTZ,  -- when the first call ended
    last_ts TIMESTAMPTZ,
    calls BIGINT,
    seq BIGINT  -- of the last change
);

-- What sensors saw, and what only commands show. A command's breach is shown if no sensor overruled
-- it, and so it has a sighting. Only a command's sighting has a detail.
CREATE VIEW all_contacts AS
WITH shown AS (
    FROM command_contacts
    ANTI JOIN (FROM contacts WHERE reports > 0 AND verdict <> 'answered') USING (run, destination)
    WHERE zone <> 'inside' AND NOT (zone = 'forbidden' AND verdict = 'allowed')
    UNION ALL
    FROM command_contacts AS c
    SEMI JOIN (FROM sightings WHERE rule = 'boundary-breach' AND detail IS NOT NULL) AS s
        ON c.run = s.run AND c.destination = s.destination AND c.agent IS NOT DISTINCT FROM s.agent
    ANTI JOIN (FROM contacts WHERE reports > 0 AND zone = 'forbidden' AND verdict = 'allowed') AS n
        ON c.run = n.run AND c.destination = n.destination AND c.agent IS NOT DISTINCT FROM n.agent
    WHERE c.zone = 'forbidden' AND c.verdict = 'allowed'
)
SELECT *, false AS in_command FROM contacts
UNION ALL BY NAME
SELECT
    run, agent, destination, boundary, zone, verdict, first_ts, last_ts, host AS first_host,
    calls AS reports, calls AS connections, 0::BIGINT AS sized, true AS in_command
FROM shown;

CREATE OR REPLACE VIEW destinations AS
SELECT
    run,
    destination,
    min(first_ts) AS first_seen,
    max(last_ts) AS last_seen,
    arg_min_null(agent, (first_ts, agent)) AS first_agent,
    CASE WHEN sum(c.sized) > 0 THEN sum(c.bytes_out) END AS bytes_out,
    coalesce(sum(c.connections) FILTER (c.verdict IN ('allowed', 'unknown')), 0)::BIGINT
        AS connections,
    coalesce(sum(c.connections) FILTER (c.verdict IN ('denied', 'failed')), 0)::BIGINT AS attempts,
    bool_or(c.in_command) AS in_command
FROM all_contacts AS c
WHERE reports > 0 AND verdict <> 'answered'
GROUP BY run, destination;

-- Each behaviour is "KIND aim". `remembered` is what the action changed in its agent's files,
-- variables and remotes, as JSON.
ALTER TABLE action_events ADD COLUMN behaviours VARCHAR[];
ALTER TABLE action_events ADD COLUMN remembered VARCHAR;
