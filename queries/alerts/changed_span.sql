-- Which stretch of event time has changed since a watermark?
SELECT min(since), max(until) FROM changes WHERE seq > $after;
