-- What is known of one agent, and of its run?
SELECT agents.*, runs.state AS run_state, runs.model, runs.task
FROM agents
JOIN runs USING (run)
WHERE run = $run AND agent = $agent;
