-- Which canaries are new, and which have gone? One that comes back is looked for anew.
MERGE INTO canary_searches AS stored
USING planted ON stored.canary = planted.canary
WHEN NOT MATCHED THEN INSERT VALUES (planted.canary, $upto)
WHEN NOT MATCHED BY SOURCE THEN DELETE;
