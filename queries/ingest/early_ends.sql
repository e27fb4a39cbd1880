-- Which ends left another harness at work on their run?
MERGE INTO early_ends AS stored
USING early ON stored.seq = early.seq
WHEN NOT MATCHED THEN INSERT VALUES (early.seq)
WHEN NOT MATCHED BY SOURCE THEN DELETE;
