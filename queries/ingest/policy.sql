-- Which boundaries are in force from now on?
INSERT INTO policies VALUES ($now, $fingerprint, $boundaries);
