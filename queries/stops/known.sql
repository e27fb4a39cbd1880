-- Has anything named this run, and this agent in it?
SELECT count(*) > 0, count(*) FILTER (agent = $agent) > 0 FROM activity WHERE run = $run;
