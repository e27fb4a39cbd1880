-- name: add_keys
-- By which digests are these archived events known?
INSERT INTO archived_keys SELECT $id, digest FROM digests;

-- name: drop_keys
-- Which part's digests are not needed?
DELETE FROM archived_keys WHERE part = $id;

-- name: keyed
-- Which offered events are in these parts of the archive?
SELECT seq FROM offered SEMI JOIN (FROM archived_keys WHERE part IN $parts) USING (digest);

-- name: keyed_parts
-- Of which runs and times can archived events be recognised?
SELECT id, run, epoch_us(since), epoch_us(until) FROM absent_parts WHERE keyed_after IS NOT NULL;

-- name: set_keyed
-- From when on are this part's events recognised?
UPDATE archive_parts SET keyed_after = (SELECT max(seq) FROM changes) WHERE id = $id;
