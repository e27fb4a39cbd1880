-- Which addresses and labels did each agent have, and when?
SELECT epoch_us(ts) AS ts, run, agent, state, ips, labels FROM agent_events ORDER BY ts;
