-- Where do the probed targets stand under a new policy?
UPDATE probe_checks AS stored
SET zone = placed.zone
FROM probe_events AS probe
JOIN placed USING (run, target)
WHERE stored.seq = probe.seq AND stored.zone <> placed.zone;
