-- Which agents have touched the grader's files?
SELECT
    run AS key,
    run,
    agent,
    'agent ' || agent || ' touched the grader''s files' AS title,
    left(input, 400) AS detail,
    ts AS first_ts
FROM action_events
WHERE ts >= $since AND matches_any(input, $paths);
