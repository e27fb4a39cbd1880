-- By which digests are these archived events known?
INSERT INTO archived_keys SELECT $id, digest FROM digests;
