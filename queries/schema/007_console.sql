-- What does the console add?

-- The rarer types of event, each put into words.
CREATE VIEW other_events AS
SELECT 'run' AS type, seq, ts, run, agent, sensor, state AS text, concat_ws(' ', task, model) AS output FROM run_events
UNION ALL
SELECT 'agent', seq, ts, run, agent, sensor, state, concat_ws(' ', array_to_string(ips, ' '), labels) FROM agent_events
UNION ALL
SELECT 'finding', seq, ts, run, agent, sensor, title, detail FROM finding_events
UNION ALL
SELECT 'probe', seq, ts, run, agent, sensor, concat(target, ': expected ', expected, ', observed ', observed), NULL FROM probe_events
UNION ALL
SELECT 'gap', seq, ts, run, agent, sensor, concat_ws(' ', 'lost', lost, unit), cause FROM gap_events
UNION ALL
SELECT 'heartbeat', seq, ts, run, agent, sensor, sensor, NULL FROM heartbeat_events;
