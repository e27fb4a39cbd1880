-- name: parts
-- Which parts are in these states, newest first?
FROM archive_parts WHERE list_contains($states, state) ORDER BY upto DESC, archived DESC;

-- name: listed
-- What has been archived, and what brought back?
FROM archives ORDER BY archived, run;

-- name: files
-- Which files make up a part? DNS answers come first, since traffic is classified by them.
SELECT table_name, path, rows, bytes, sha256 AS digest
FROM archive_files
WHERE part = $id
ORDER BY table_name <> 'dns_answers', table_name;

-- name: add_part
-- Which part is about to be written?
INSERT INTO archive_parts VALUES ($id, $run, $folder, 'writing', $archived, NULL, $since, $until, $upto, $events, NULL);

-- name: add_file
-- Which file has been verified?
INSERT INTO archive_files VALUES ($part, $table_name, $path, $rows, $bytes, $digest);

-- name: set_state
-- How far has this part come?
UPDATE archive_parts SET state = $state, restored = coalesce($restored, restored) WHERE id = $id;

-- name: forget_part
-- Which part was never finished?
DELETE FROM archive_parts WHERE id = $id;

-- name: absent
-- What is in the archive, of each of these runs? NULL stands for what belongs to no run.
SELECT run, sum(events)::BIGINT AS events, max(archived) AS archived, min(since) AS since, max(until) AS until
FROM absent_parts
WHERE $runs::VARCHAR[] IS NULL OR list_position($runs::VARCHAR[], run) IS NOT NULL
GROUP BY run
ORDER BY run;

-- name: any_absent
-- Is anything in the archive?
SELECT EXISTS (FROM absent_parts);

-- name: event_count
-- How many events are in the database?
SELECT count(*) FROM events;
