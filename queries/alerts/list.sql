-- Which alerts are there, worst and oldest first?
SELECT * FROM alerts
WHERE state <> 'resolved' OR $resolved
ORDER BY state = 'resolved', severity_rank(severity), first_ts, id;
