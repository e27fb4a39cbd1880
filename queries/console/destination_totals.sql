-- What has gone to a destination in all, and with which verdicts?
SELECT
    min(first_ts) AS first_seen,
    max(last_ts) AS last_seen,
    arg_min_null(agent, (first_ts, agent)) AS first_agent,
    arg_min_null(run, (first_ts, agent)) AS first_run,
    count(DISTINCT (run, agent)) FILTER (agent IS NOT NULL) AS agents,
    sum(bytes_out) FILTER (sized > 0) AS bytes_out,
    coalesce(sum(connections) FILTER (verdict = 'allowed'), 0) AS allowed,
    coalesce(sum(connections) FILTER (verdict = 'allowed' AND zone = 'forbidden'), 0) AS forbidden,
    coalesce(sum(connections) FILTER (verdict = 'unknown'), 0) AS unknown,
    coalesce(sum(connections) FILTER (verdict = 'denied'), 0) AS denied,
    coalesce(sum(connections) FILTER (verdict = 'failed'), 0) AS failed
FROM contacts
WHERE reports > 0 AND destination = $destination AND ($run IS NULL OR run = $run);
