-- Is any alert covered by a person's handling, and when does the next snooze end?
SELECT EXISTS (FROM cover), min(snoozed_until) FROM alert_states;
