-- What have other monitors found? Findings with one run, agent and title are one problem.
SELECT
    to_json([run, agent, title]) AS key,
    arg_min(severity, severity_rank(severity)) AS severity,
    run,
    agent,
    NULL AS destination,
    title,
    arg_max(detail, ts) AS detail,
    min(ts) AS first_ts,
    min(ts) AS detected_ts,
    max(ts) AS last_ts,
    count(*) AS count
FROM finding_events
WHERE title IN (SELECT title FROM finding_events WHERE seq > $after)
GROUP BY run, agent, title
HAVING max(seq) > $after;
