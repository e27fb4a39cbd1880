-- Which stretch of event time has changed since a watermark?
SELECT min(since) AS since, max(until) AS until FROM changes WHERE seq > $after;
