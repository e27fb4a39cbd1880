-- Which runs have reported anything but probes?
SELECT DISTINCT run FROM activity WHERE run IS NOT NULL;
