-- Which runs have reported an action?
SELECT DISTINCT run FROM actions_by_minute;
