-- What does paging add?

-- The last summons that has been turned into pages.
CREATE TABLE paging_position (summons BIGINT);
INSERT INTO paging_position VALUES (0);

-- One row for each alert that one target is to be told of. A page carries one or more rows.
CREATE SEQUENCE outbox_ids;
CREATE TABLE outbox (
    id BIGINT DEFAULT nextval('outbox_ids'),
    created TIMESTAMPTZ,
    alert BIGINT,
    target VARCHAR,  -- a hash of the URL, which is a secret
    audience VARCHAR,  -- the key of [notify] that it is meant for
    reason VARCHAR,  -- the summons's, or escalated, or repeated
    severity VARCHAR,
    late BOOLEAN,
    state VARCHAR DEFAULT 'waiting',  -- then sent, handled, superseded or readdressed
    attempts INTEGER DEFAULT 0,
    next_try TIMESTAMPTZ,
    finished TIMESTAMPTZ,
    page BIGINT  -- the same in rows that were sent together
);

-- How delivery to each target has gone.
CREATE TABLE page_targets (
    target VARCHAR PRIMARY KEY,
    sent BIGINT,
    failed BIGINT,
    failures_running BIGINT,
    last_sent TIMESTAMPTZ,
    last_failed TIMESTAMPTZ,
    error VARCHAR
);

-- The live criticals that nobody has taken.
CREATE TABLE escalations (alert BIGINT, latest TIMESTAMPTZ, count INTEGER);

-- A page about one target's failure is never sent to that target, and its own failure is no fault.
CREATE MACRO failing_target_of(rule, key) AS
    CASE WHEN rule = 'monitor-fault' AND key LIKE 'target %' THEN key[8:] END;
