-- When was the last event before a shift that had none?
SELECT max(ts) FROM events
WHERE ts < $since AND type NOT IN ('heartbeat', 'gap') AND ($every_run OR list_contains($runs, run));
