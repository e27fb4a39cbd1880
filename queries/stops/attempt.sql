-- How did one way of carrying a stop go?
MERGE INTO stop_attempts AS stored
USING (SELECT $id AS stop, $way AS way, $now AS finished, $error::VARCHAR AS error) AS fresh
ON stored.stop = fresh.stop AND stored.way = fresh.way
WHEN MATCHED THEN UPDATE SET finished = fresh.finished, error = fresh.error
WHEN NOT MATCHED THEN INSERT BY NAME;
