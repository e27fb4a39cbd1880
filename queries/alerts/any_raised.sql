-- Has this rule ever raised an alert?
SELECT EXISTS (FROM alert_states WHERE rule = $rule);
