-- How far have the sources now been read? A NULL position forgets its stream.
MERGE INTO positions AS stored
USING moved ON stored.source = moved.source AND stored.stream = moved.stream
WHEN MATCHED AND moved.position IS NULL THEN DELETE
WHEN MATCHED THEN UPDATE SET position = moved.position
WHEN NOT MATCHED AND moved.position IS NOT NULL THEN INSERT BY NAME;
