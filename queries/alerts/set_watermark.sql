-- How far has this rule now got?
MERGE INTO watermarks AS stored
USING (SELECT $rule AS rule, $seq AS seq, $version AS version) AS fresh USING (rule)
WHEN MATCHED THEN UPDATE SET seq = fresh.seq, version = fresh.version
WHEN NOT MATCHED THEN INSERT BY NAME;
