-- name: old_changes
-- Before which sequence number are the commits no longer recent?
SELECT seq FROM changes ORDER BY seq DESC LIMIT 1 OFFSET $kept;

-- name: merge_changes
-- What do old commits come to, day by day? A rule that is so far behind only evaluates a wider span.
INSERT INTO changes BY NAME
SELECT max(seq) AS seq, min(since) AS since, max(until) AS until
FROM merged
GROUP BY epoch_us(until) // 86400000000;

-- name: drop_changes
-- Which commits are about to be merged?
DELETE FROM changes WHERE seq < $seq RETURNING seq, since, until;

-- name: old_rejects
-- Which rejects are old?
FROM rejected_records WHERE received < $before;

-- name: space
-- How much of the file holds data, and how much is free to be used again?
SELECT used_blocks * block_size, free_blocks * block_size FROM pragma_database_size();

-- name: checkpoint
-- How is the space of deleted rows freed?
CHECKPOINT;
