-- What do stops, and decisions to let something continue, add?

-- What a person or the policy decided. Decisions to stop the same thing share one stop.
CREATE TABLE decision_records (
    id BIGINT,
    decided TIMESTAMPTZ,
    decision VARCHAR,
    run VARCHAR,
    agent VARCHAR,
    alert BIGINT,
    who VARCHAR,
    reason VARCHAR,
    automatic BOOLEAN,
    stop VARCHAR
);

-- One request to a harness, and what became of it.
CREATE TABLE stops (
    id VARCHAR,  -- random, so that no harness mistakes it for a stop of another database
    requested TIMESTAMPTZ,
    run VARCHAR,
    agent VARCHAR,
    seq BIGINT,  -- the last event stored by then
    sources VARCHAR[],  -- by which its harness reports
    -- These three are event times, and so on the harness's clock.
    alive TIMESTAMPTZ,  -- when it last started or acted: no earlier end is its end
    started_by TIMESTAMPTZ,  -- whatever started later only has the same name
    ended TIMESTAMPTZ,
    delivered TIMESTAMPTZ,
    delivered_by VARCHAR,
    confirmed TIMESTAMPTZ,
    confirmed_by VARCHAR,
    was_over BOOLEAN DEFAULT false,  -- it had ended before the request
    acted TIMESTAMPTZ,  -- when it did something after it was taken to have ended
    closed TIMESTAMPTZ,
    closed_as VARCHAR  -- withdrawn, retried, outlived or expired
);

-- How each way of carrying a stop last went.
CREATE TABLE stop_attempts (stop VARCHAR, way VARCHAR, finished TIMESTAMPTZ, error VARCHAR);

CREATE VIEW decisions AS
SELECT
    made.id, decided, decision, made.run, made.agent, alert, who, reason, automatic,
    delivered,
    delivered_by,
    CASE WHEN NOT was_over THEN confirmed END AS confirmed,
    CASE WHEN NOT was_over THEN confirmed_by END AS confirmed_by,
    (
        SELECT string_agg(way || ': ' || error, '; ' ORDER BY way)
        FROM stop_attempts WHERE stop_attempts.stop = made.stop
    ) AS problem
FROM decision_records AS made
LEFT JOIN stops ON stops.id = made.stop;
