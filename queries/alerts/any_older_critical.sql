-- Has the policy ever been replaced, while this rule has an unresolved critical? It is quick to ask.
SELECT 1 FROM alert_states
WHERE rule = $rule AND severity = 'critical' AND state <> 'resolved' AND (SELECT count(*) FROM policies) > 1
LIMIT 1;
