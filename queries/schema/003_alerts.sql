-- What do the detection rules and an alert's life cycle add?

-- Each is "VERB host path": a request that the command makes, as events.commands reads it.
ALTER TABLE action_events ADD COLUMN requests VARCHAR[];

-- The service that a report went to. A review fills it in for what is already stored.
ALTER TABLE network_events ADD COLUMN dest_service VARCHAR;
INSERT INTO doubts
SELECT max(seq), 'policy', NULL, min(opened), max(opened)
FROM (SELECT opened, (SELECT max(seq) FROM changes) AS seq FROM network_events WHERE zone = 'inside')
HAVING count(*) > 0;

-- Whether first_host may not be the only name. Once true it stays true, which is the safe side.
ALTER TABLE contacts ADD COLUMN several_hosts BOOLEAN DEFAULT true;

-- A hash of the rule, its thresholds and the policy. When it changes, all is judged again.
ALTER TABLE watermarks ADD COLUMN version VARCHAR;

-- What the rules have seen. An alert is the sum of its sightings.
CREATE TABLE sightings (
    rule VARCHAR,
    key VARCHAR,
    severity VARCHAR,
    run VARCHAR,
    agent VARCHAR,
    destination VARCHAR,
    host VARCHAR,  -- the whole name, where there was only one
    path VARCHAR,
    title VARCHAR,
    detail VARCHAR,
    first_ts TIMESTAMPTZ,
    detected_ts TIMESTAMPTZ,
    last_ts TIMESTAMPTZ,
    count BIGINT,
    bytes DOUBLE,
    expected VARCHAR,  -- the reason, if the policy expects it
    digest UBIGINT
);

-- Problems that have no alert of their own, because they are part of a flood.
CREATE TABLE folds (rule VARCHAR, key VARCHAR, flood VARCHAR);

-- What a person had before them when they handled an alert. It speaks for nothing more.
CREATE TABLE cover (
    alert BIGINT, run VARCHAR, agent VARCHAR, destination VARCHAR, host VARCHAR, bytes HUGEINT,
    wrote BOOLEAN
);
INSERT INTO cover
SELECT id, alert.run, coalesce(contacts.agent, alert.agent), alert.destination, NULL, sum(bytes_out), false
FROM alert_states AS alert
LEFT JOIN contacts
    ON alert.destination = contacts.destination AND alert.run IS NOT DISTINCT FROM contacts.run
WHERE state = 'acknowledged'
GROUP BY ALL;

-- Each time that an alert has called for a person. An import never does.
CREATE TABLE summons (
    id BIGINT,
    logged TIMESTAMPTZ,
    alert BIGINT,
    reason VARCHAR,  -- opened, raised, reopened, woke, or ongoing: a late one has reached the present
    severity VARCHAR,
    late BOOLEAN
);

-- How its latest evidence came: by import, late or live.
ALTER TABLE alert_states ADD COLUMN arrival VARCHAR;
-- If it was handled and has come back: who had done what, and what is new.
ALTER TABLE alert_states ADD COLUMN reopened VARCHAR;

CREATE OR REPLACE VIEW alerts AS
SELECT * EXCLUDE (key) REPLACE (
    concat(title, ' (' || split_part(reopened, ':', 1) || ')') AS title
)
FROM alert_states;

CREATE VIEW alert_sightings AS
SELECT alert_states.id AS alert, sightings.* EXCLUDE (key, digest)
FROM sightings
LEFT JOIN folds USING (rule, key)
JOIN alert_states
    ON alert_states.rule = sightings.rule AND alert_states.key = coalesce(flood, sightings.key);
