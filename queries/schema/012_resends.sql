-- What does it take to know an archived event again, and to look for a new canary in stored ones?

-- One digest for each archived event that had a key.
CREATE TABLE archived_keys (part VARCHAR, digest UBIGINT);

-- The last event stored before the part's digests were. Until then, its events could be stored again.
ALTER TABLE archive_parts ADD COLUMN keyed_after BIGINT;

CREATE OR REPLACE VIEW absent_parts AS
FROM archive_parts WHERE state IN ('leaving', 'archived', 'returning');

-- Each of the policy's canaries, by a digest. Events up to `upto` are still to be searched for it.
CREATE TABLE canary_searches (canary UBIGINT, upto BIGINT);

-- Inbound connections, NAT64, kept addresses and odd names are judged differently from now on.
INSERT INTO doubts
SELECT (SELECT max(seq) FROM changes), 'policy', NULL, min(opened), max(opened)
FROM network_events
HAVING count(*) > 0;
