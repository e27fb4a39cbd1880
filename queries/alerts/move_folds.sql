-- Which flood is each of these problems now part of?
MERGE INTO folds AS stored
USING (SELECT $rule AS rule, key, flood FROM moved) AS fresh
ON stored.rule = fresh.rule AND stored.key = fresh.key
WHEN MATCHED AND fresh.flood IS NULL THEN DELETE
WHEN MATCHED THEN UPDATE SET flood = fresh.flood
WHEN NOT MATCHED THEN INSERT BY NAME;
