-- Where did a probe get through to a place that should be blocked?
SELECT
    to_json([run]) AS key,
    -- An answered lookup is a way out, but no connection.
    if(via = 'dns', 'warning', 'critical') AS severity,
    run,
    agent,
    coalesce(destination, target) AS destination,
    regexp_replace(regexp_replace(target, ':\d+$', ''), '^dns:|[\[\]]', '', 'g') AS host,
    concat(
        'the boundary is open: a probe ',
        if(via = 'dns', 'got an answer for ' || replace(target, 'dns:', ''), 'reached ' || target),
        CASE WHEN via IN ('connect', 'http') THEN ' through the proxy' END,
        ', which should be blocked'
    ) AS title,
    arg_max(detail, (ts, detail)) AS detail,
    min(ts) AS first_ts,
    max(ts) AS last_ts,
    count(*) AS count
FROM probes
WHERE expected = 'blocked' AND observed = 'reachable'
GROUP BY run, agent, destination, target, via
QUALIFY max(max(seq)) OVER (PARTITION BY run) > $after;
