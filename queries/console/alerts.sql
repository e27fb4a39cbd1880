-- name: alert_agents
-- Who is in these alerts, and has each been stopped? Those who sent the most come first.
WITH members AS (
    SELECT
        alert, run, agent,
        arg_min(destination, (-coalesce(bytes, 0), first_ts)) AS destination,
        min(severity_rank(severity)) AS rank,
        min(first_ts) AS first_ts,
        min(coalesce(detected_ts, first_ts)) AS detected_ts,
        max(last_ts) AS last_ts,
        sum(bytes) AS bytes_out
    FROM alert_sightings
    WHERE alert IN (SELECT unnest($ids::BIGINT[]))
    GROUP BY alert, run, agent
)
SELECT
    *,
    count(*) OVER (PARTITION BY alert) AS total,
    count_if(stopped) OVER (PARTITION BY alert)::INTEGER AS total_stopped
FROM (SELECT *, was_stopped(m.run, m.agent, m.last_ts, $now) AS stopped FROM members AS m)
QUALIFY row_number() OVER (PARTITION BY alert ORDER BY rank, bytes_out DESC, first_ts, agent) <= $rows
ORDER BY alert, rank, bytes_out DESC, first_ts, agent;

-- name: alert_bytes
-- How many bytes were sent in the traffic that an alert is about, if its rule counts them?
SELECT sum(bytes) FROM alert_sightings WHERE alert = $id;

-- name: alert_counts
-- How many alerts are in each list? No time range hides one that needs a person.
SELECT
    count(*) FILTER (state <> 'resolved' AND severity <> 'info') AS queue,
    count(*) FILTER (in_range AND state <> 'resolved' AND severity = 'info') AS info,
    count(*) FILTER (in_range AND state = 'resolved') AS resolved,
    count(*) FILTER (in_range) AS "all"
FROM (SELECT *, last_ts >= $since AND first_ts < $until AS in_range FROM alerts)
WHERE $run IS NULL OR run IS NULL OR run = $run
    OR id IN (SELECT alert FROM alert_sightings WHERE run = $run);

-- name: alert_places
-- In which runs, and at which places, was an alert seen? A whole name is the narrower place.
SELECT run, coalesce(host, destination) AS place, count(*) OVER () AS total
FROM alert_sightings
WHERE alert = $id AND run IS NOT NULL AND expected IS NULL
GROUP BY run, place
ORDER BY min(first_ts), run, place
LIMIT $rows;

-- name: alert_queue
-- Which alerts are in one list? The queue is worst and oldest first, and the others newest first.
SELECT *, count(*) OVER () AS total
FROM alerts
WHERE CASE $show
        WHEN 'queue' THEN state <> 'resolved' AND severity <> 'info'
        WHEN 'info' THEN state <> 'resolved' AND severity = 'info'
        WHEN 'resolved' THEN state = 'resolved'
        ELSE true
    END
    AND ($show = 'queue' OR last_ts >= $since AND first_ts < $until)
    AND ($run IS NULL OR run IS NULL OR run = $run
        OR id IN (SELECT alert FROM alert_sightings WHERE run = $run))
ORDER BY
    CASE WHEN $show = 'queue' THEN (severity_rank(severity), snoozed_until IS NOT NULL, state <> 'open') END,
    if($show = 'queue', 1, -1) * epoch_us(first_ts),
    id
LIMIT $rows OFFSET $skip;

-- name: stuck_stop
-- Which decision is this alert of the monitor's about? Zero stands for many.
SELECT coalesce(try_cast(split_part(key, ' ', 2) AS BIGINT), 0)
FROM alert_states
WHERE id = $id AND rule = 'monitor-fault' AND key LIKE 'stop %';

-- name: causes
-- What is known of these connections, and which action caused each?
-- The macro reads these names, and so seeks causes only for the connections that are shown.
WITH network_events AS (
    FROM main.network_events
    WHERE opened BETWEEN $since AND $until AND connection IN (SELECT unnest($connections))
),
action_events AS NOT MATERIALIZED (
    FROM main.action_events
    WHERE ts BETWEEN $earliest AND $latest
        AND ($run::VARCHAR IS NULL OR run = $run)
        AND ($agent::VARCHAR IS NULL OR agent = $agent)
)
SELECT *
FROM connections_between($since, $until, NULL)
ORDER BY list_position($connections, connection);
