-- Which stretch of event time did this commit touch?
INSERT INTO changes VALUES ($seq, $since, $until);
