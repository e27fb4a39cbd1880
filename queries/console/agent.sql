-- What is known of one agent, and of its run? Its traffic shows that it lives, as its actions do.
SELECT
    agents.* REPLACE (greatest(agents.last_seen, last_traffic) AS last_seen),
    runs.state AS run_state, runs.model, runs.task,
    was_stopped($run, $agent, greatest(agents.last_seen, last_traffic), now()) AS stopped
FROM agents
JOIN started_runs AS runs USING (run),
    (SELECT max(last_ts) AS last_traffic FROM contacts WHERE reports > 0 AND run = $run AND agent = $agent)
WHERE run = $run AND agent = $agent;
