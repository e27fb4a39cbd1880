-- Under which name was the run with one of these harness ids first stored?
SELECT run FROM run_events WHERE list_contains($ids, harness_id) ORDER BY seq LIMIT 1;
