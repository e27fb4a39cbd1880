-- Which rejects are new? A file that is read again adds none.
INSERT INTO rejected_records BY NAME
SELECT * FROM fresh
WHERE key IS NULL OR key NOT IN (SELECT key FROM rejected_records WHERE key IS NOT NULL);
