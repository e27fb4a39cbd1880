-- Did anything that an agent, or a run, did in this span come by import?
SELECT count(*) > 0 FROM events
WHERE source = $imports AND run = $run AND ($agent IS NULL OR agent = $agent)
    AND ts BETWEEN $first_ts AND $last_ts;
