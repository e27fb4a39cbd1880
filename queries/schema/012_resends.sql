-- What does it take to know an archived event again, and to look for a new canary in stored ones?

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
