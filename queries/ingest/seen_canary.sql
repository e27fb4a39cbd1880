-- Which canary does a stored event now hold?
INSERT INTO seen_canaries SELECT $token EXCEPT FROM seen_canaries;
