-- Which runs are there, the running and the latest first?
SELECT run, state, started, ended, first_seen, last_seen, planned_hours
FROM started_runs
ORDER BY state = 'ended', started DESC, run
LIMIT 1000;
