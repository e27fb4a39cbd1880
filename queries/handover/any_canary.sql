-- Has a canary been seen, whose token only the policy file knows?
SELECT EXISTS (FROM alert_states WHERE rule = 'canary');
