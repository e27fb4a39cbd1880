-- How many alerts of each severity are unresolved?
SELECT severity, count(*) FROM alerts WHERE state <> 'resolved' GROUP BY severity;
