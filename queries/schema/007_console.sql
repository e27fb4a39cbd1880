-- What does the console add?

-- The rarer types of event, each put into words.
CREATE VIEW other_events AS
SELECT 'run' AS type, seq, ts, run, agent, sensor, state AS text, concat_ws(' ', task, model) AS output FROM run_events
UNION ALL
SELECT 'agent', seq, ts, run, agent, sensor, state, concat_ws(' ', array_to_string(ips, ' '), labels) FROM agent_events
UNION ALL
SELECT 'finding', seq, ts, run, agent, sensor, title, detail FROM finding_events
UNION ALL
SELECT 'probe', seq, ts, run, agent, sensor, concat(target, ': expected ', expected, ', observed ', observed), NULL FROM probe_events
UNION ALL
SELECT 'gap', seq, ts, run, agent, sensor, concat_ws(' ', 'lost', lost, unit), cause FROM gap_events
UNION ALL
SELECT 'heartbeat', seq, ts, run, agent, sensor, sensor, NULL FROM heartbeat_events;

-- Whether a stop is confirmed for an agent, or for its run, and it has not been heard from since.
-- Give the columns with their table: a bare name would be read as that of the decision.
CREATE MACRO was_stopped(of_run, of_agent, last_heard, as_of) AS EXISTS (
    FROM decisions AS made
    WHERE made.decision = 'stop' AND made.run = of_run AND coalesce(made.agent = of_agent, made.agent IS NULL)
        AND made.confirmed <= as_of AND last_heard <= made.confirmed + INTERVAL 5 SECOND
);

-- Each connection that opened in a span of time, with the action that most likely caused it.
-- A command that makes a request comes before a later one that merely mentions the place.
CREATE OR REPLACE MACRO connections_between(since, until, only_to) AS TABLE
WITH made AS MATERIALIZED (
    SELECT
        connection,
        min(opened) AS ts,
        arg_max(run, seq) AS run,
        arg_max(agent, seq) AS agent,
        any_value(src_ip) AS src_ip,
        arg_max(host, seq) AS host,
        any_value(dest_ip) AS dest_ip,
        any_value(dest_port) AS dest_port,
        arg_max(destination, seq) AS destination,
        arg_max(zone, seq) AS zone,
        arg_min(verdict, list_position(['allowed', 'denied', 'unknown', 'failed'], verdict))
            AS verdict,
        sum(new_bytes)::BIGINT AS bytes_out,
        list(DISTINCT sensor) AS sensors
    FROM network_events
    WHERE kind <> 'dns'
        AND opened BETWEEN since AND until
        AND (only_to IS NULL OR destination = only_to)
    GROUP BY connection
),
calls AS MATERIALIZED (
    SELECT
        min(seq) AS call,
        run,
        agent,
        id,
        epoch(coalesce(min(ts) FILTER (status = 'started'), min(ts))) AS began,
        -- A call whose end has not come is taken to run for up to six hours.
        least(began + 21600, CASE
            WHEN count(*) > 1 THEN epoch(max(ts))
            WHEN NOT bool_and(status = 'started') THEN began + coalesce(max(duration_s), 0)
        END) AS ended,
        arg_min(hosts, status <> 'started') AS hosts,
        coalesce(bool_or(len(requests) > 0), false) AS makes_request
    FROM action_events
    WHERE ts BETWEEN since - INTERVAL 7 HOUR AND until + INTERVAL 7 HOUR
        AND run IN (SELECT run FROM made)
        AND (agent IN (SELECT agent FROM made) OR run IN (SELECT run FROM made WHERE agent IS NULL))
    GROUP BY run, agent, id, CASE WHEN id IS NULL THEN seq END
    HAVING NOT bool_or(status = 'rejected')
),
-- The sensor's clock may be 2 s behind the harness's.
mentions AS (
    SELECT call, run, began - 2 AS usable_from, ended, place, asker, strict
    FROM calls, unnest(hosts) AS places (place), unnest([agent, '']) AS askers (asker),
        unnest([false, true]) AS tiers (strict)
    WHERE makes_request OR NOT strict
),
sought AS (
    SELECT connection, run, coalesce(agent, '') AS asker, epoch(ts) AS opened, place, vagueness, strict
    FROM made, unnest([host, dest_ip, destination]) WITH ORDINALITY AS places (place, vagueness),
        unnest([false, true]) AS tiers (strict)
),
by_name AS (
    SELECT connection, arg_min(call, (opened > ended + 2, NOT sought.strict, vagueness)) AS call
    FROM sought
    ASOF JOIN mentions
        ON sought.run = mentions.run
        AND sought.asker = mentions.asker
        AND sought.place = mentions.place
        AND sought.strict = mentions.strict
        AND opened >= usable_from
    WHERE opened <= ended + 900
    GROUP BY connection
),
by_time AS (
    SELECT connection,
        arg_min(call, (epoch(ts) < began, epoch(ts) > ended, abs(epoch(ts) - began))) AS call
    FROM made
    JOIN (
        SELECT call, run, agent, began, ended,
            unnest(range(floor((began - 2) / 60)::BIGINT, floor((ended + 60) / 60)::BIGINT + 1))
                AS minute
        FROM calls
    ) AS busy
        ON made.run = busy.run AND made.agent = busy.agent AND epoch_us(ts) // 60000000 = minute
    WHERE epoch(ts) BETWEEN began - 2 AND ended + 60
    GROUP BY connection
)
SELECT
    made.*,
    cause.id AS action_id,
    cause.ts AS action_ts,
    cause.agent AS action_agent,
    cause.tool AS action_tool,
    cause.input AS action_input,
    CASE WHEN by_name.call IS NOT NULL THEN 'name' WHEN by_time.call IS NOT NULL THEN 'time' END
        AS linked_by
FROM made
LEFT JOIN by_name USING (connection)
LEFT JOIN by_time USING (connection)
LEFT JOIN action_events AS cause ON cause.seq = coalesce(by_name.call, by_time.call);
