-- Whose snooze has ended?
FROM alert_states WHERE snoozed_until <= $now;
