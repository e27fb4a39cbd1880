-- Which canaries do stored events hold?
SELECT token FROM seen_canaries;
