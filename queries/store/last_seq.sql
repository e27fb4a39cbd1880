-- What is the last sequence number in use?
SELECT coalesce(max(seq), 0) FROM changes;
