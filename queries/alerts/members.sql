-- Which agents and destinations are in an alert, worst and earliest first?
SELECT
    run, agent, destination,
    arg_min(severity, severity_rank(severity)) AS severity,
    min(first_ts) AS first_ts,
    max(last_ts) AS last_ts,
    sum(count)::BIGINT AS count,
    count(*) OVER () AS total
FROM alert_sightings
WHERE alert = $id
GROUP BY run, agent, destination
ORDER BY min(severity_rank(severity)), first_ts, agent, destination
LIMIT $rows;
