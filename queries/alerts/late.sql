-- Which open alerts were taken for part of a backlog?
FROM alert_states WHERE state = 'open' AND arrival = 'late';
