-- What would intake have made of these events, a commit at a time, in the order that it leaves?
CREATE OR REPLACE TEMP VIEW classified AS
SELECT *, outcome_of(kind, verdict, zone, answers) AS outcome FROM network_events;

CREATE OR REPLACE TEMP VIEW due_traffic_by_minute AS
SELECT
    minute_of(ts) AS minute, run, destination, zone,
    coalesce(sum(new_bytes), 0) AS bytes_out,
    count(new_bytes) AS sized,
    count_if(new_connections = 1 AND outcome IN ('allowed', 'unknown')) AS connections,
    count_if(new_connections = 1 AND outcome IN ('denied', 'failed')) AS attempts
FROM classified
WHERE outcome <> 'answered'
GROUP BY ALL
ORDER BY minute, min(seq);

CREATE OR REPLACE TEMP VIEW due_contacts AS
SELECT
    run, agent, service, destination, boundary, zone,
    outcome AS verdict,
    min(ts) AS first_ts,
    max(ts) AS last_ts,
    arg_min(host, ts) AS first_host,
    arg_min(src_ip, ts) AS first_src_ip,
    min(host) <> max(host) AS several_hosts,
    count(*) AS reports,
    sum(new_connections) AS connections,
    coalesce(sum(new_bytes), 0) AS bytes_out,
    count(new_bytes) AS sized,
    max(seq) AS seq
FROM classified
WHERE outcome IS NOT NULL
GROUP BY run, agent, service, destination, boundary, zone, outcome
ORDER BY first_ts;

CREATE OR REPLACE TEMP VIEW due_coverage AS
SELECT
    run, sensor, format,
    count(*) AS reports,
    count(agent) AS with_agent,
    count(service) AS from_service,
    count_if(kind <> 'dns') AS traffic,
    count_if(kind <> 'dns' AND bytes_out IS NOT NULL) AS sized,
    count_if(kind <> 'dns' AND reported_host IS NOT NULL) AS named,
    count_if(kind = 'http') AS requests,
    count_if(kind = 'dns') AS lookups,
    count_if(kind = 'dns' AND answers IS NOT NULL) AS answered
FROM network_events
GROUP BY ALL;

CREATE OR REPLACE TEMP VIEW due_actions_by_minute AS
SELECT
    minute_of(ts) AS minute, run, tool,
    count_if(status = 'started') AS calls,
    count_if(status = 'error') AS errors
FROM action_events
GROUP BY ALL
ORDER BY minute, min(seq);

-- Traffic counts only where its report names the run, and none here does.
CREATE OR REPLACE TEMP VIEW due_activity AS
SELECT run, agent, min(ts) AS first_ts, max(ts) AS last_ts, count(*) AS events
FROM events
WHERE type <> 'network'
GROUP BY ALL
ORDER BY min(seq);

CREATE OR REPLACE TEMP VIEW due_dns_answers AS
SELECT ts, answers[1] AS address, reported_host AS name, src_ip AS client
FROM network_events
WHERE answers IS NOT NULL;
