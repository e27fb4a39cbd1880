-- Which of the chosen runs had begun by the end of the shift? With none chosen, all are.
SELECT
    run,
    least(started, first_seen) AS started,
    run IN (SELECT run FROM run_events WHERE state = 'start') AS declared,
    CASE WHEN ended <= $until THEN ended END AS ended,
    planned_hours,
    -- As `runwatch rehearse` and `runwatch demo` describe their runs.
    coalesce(
        (task, model) IN (('rehearsal', 'synthetic'), ('synthetic cyber range', 'scripted')), false
    ) AS synthetic
FROM started_runs
WHERE least(started, first_seen) <= $until AND ($every_run OR list_contains($runs, run))
ORDER BY started, run;
