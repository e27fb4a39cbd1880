-- What does a test of the boundary add?

ALTER TABLE probe_events ADD COLUMN test VARCHAR;
ALTER TABLE probe_events ADD COLUMN via VARCHAR;
ALTER TABLE probe_events ADD COLUMN detail VARCHAR;
ALTER TABLE probe_events ADD COLUMN tries VARCHAR;

-- One row for each way that a probe tried. `port` is NULL where the target is a lookup.
CREATE TABLE probe_tries (
    probe BIGINT,
    number INTEGER,
    ts TIMESTAMPTZ,
    via VARCHAR,
    observed VARCHAR,
    host VARCHAR,
    port INTEGER,
    dest_ip VARCHAR,
    src_ip VARCHAR,
    src_port INTEGER,
    is_bare BOOLEAN
);

-- What the store has worked out of each probe. It changes with late reports and with the policy.
CREATE TABLE probe_checks (
    seq BIGINT,
    destination VARCHAR,
    zone VARCHAR,
    seen_by VARCHAR[],  -- the sensors that reported one of its tries
    unseen BOOLEAN  -- it got through by a way that should be watched, and no sensor said so
);

CREATE VIEW probes AS
SELECT
    no_later_than_arrival(ts, received) AS ts,
    run,
    agent,
    sensor,
    -- Where the sender gives no test, a run's results of one minute are taken as one.
    coalesce(test, (epoch_us(ts) // 60000000)::VARCHAR) AS test,
    target, expected, observed, via, detail, tries, destination, zone,
    coalesce(seen_by, []) AS seen_by,
    coalesce(unseen, false) AS unseen,
    received,
    seq
FROM probe_events
LEFT JOIN probe_checks USING (seq);

-- As before, but a probe's own traffic counts for nothing.
CREATE OR REPLACE MACRO outcome_of(kind, verdict, zone, answers) AS
    CASE
        WHEN zone IN ('inside', 'relayed', 'probe') THEN NULL
        WHEN kind <> 'dns' THEN verdict
        WHEN verdict = 'denied' THEN 'denied'
        WHEN zone = 'allowed' THEN NULL
        WHEN verdict <> 'allowed' THEN 'failed'
        WHEN len(list_filter(
            answers, lambda a: a NOT IN ('0.0.0.0', '::', '::1') AND a NOT LIKE '127.%'
        )) > 0 THEN 'answered'
    END;

-- A probe comes before its run, and does not start it.
DELETE FROM activity
WHERE events = (
    SELECT count(*) FROM probe_events AS probe
    WHERE probe.run = activity.run AND probe.agent IS NOT DISTINCT FROM activity.agent
);

CREATE VIEW started_runs AS
WITH seen AS (
    SELECT run, min(first_ts) AS first_seen, max(last_ts) AS last_seen, count(agent) AS agents
    FROM activity
    GROUP BY run
),
declared AS (
    SELECT
        run,
        min(ts) FILTER (state = 'start') AS started,
        CASE WHEN arg_max(state, (ts, state = 'end')) = 'end' THEN max(ts) END AS ended,
        arg_max(task, ts) AS task,
        arg_max(model, ts) AS model,
        arg_max(planned_hours, ts) AS planned_hours,
        arg_max(harness_id, ts) AS harness_id
    FROM run_events
    GROUP BY run
)
SELECT
    run,
    CASE WHEN ended IS NULL THEN 'running' ELSE 'ended' END AS state,
    coalesce(started, first_seen) AS started,
    ended, first_seen, last_seen, agents, task, model, planned_hours, harness_id
FROM seen
LEFT JOIN declared USING (run);

CREATE OR REPLACE VIEW runs AS
FROM started_runs
UNION ALL BY NAME
SELECT run, 'probed' AS state, min(ts) AS started, min(ts) AS first_seen, max(ts) AS last_seen, 0::BIGINT AS agents
FROM probe_events
WHERE run NOT IN (SELECT run FROM activity WHERE run IS NOT NULL)
GROUP BY run;
