-- Which targets has each run probed?
SELECT DISTINCT run, target FROM probe_events;
