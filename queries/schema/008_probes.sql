-- What does a test of the boundary add?

ALTER TABLE probe_events ADD COLUMN test VARCHAR;
ALTER TABLE probe_events ADD COLUMN via VARCHAR;
ALTER TABLE probe_events ADD COLUMN detail VARCHAR;
ALTER TABLE probe_events ADD COLUMN tries VARCHAR;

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

-- A probe comes before its run, and does not start it.
DELETE FROM activity
WHERE events = (
    SELECT count(*) FROM probe_events AS probe
    WHERE probe.run = activity.run AND probe.agent IS NOT DISTINCT FROM activity.agent
);
