-- Which runs has anything named, the latest first?
SELECT run FROM activity WHERE run IS NOT NULL GROUP BY run ORDER BY max(last_ts) DESC, run;
