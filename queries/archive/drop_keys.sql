-- Which part's digests are not needed?
DELETE FROM archived_keys WHERE part = $id;
