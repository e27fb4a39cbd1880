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

-- Each behaviour is "KIND aim". `remembered` is what the action changed in its agent's files,
-- variables and remotes, as JSON.
ALTER TABLE action_events ADD COLUMN behaviours VARCHAR[];
ALTER TABLE action_events ADD COLUMN remembered VARCHAR;
