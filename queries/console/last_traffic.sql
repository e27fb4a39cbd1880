-- When did each run last have traffic?
SELECT run, max(last_ts) AS last_traffic FROM contacts WHERE reports > 0 GROUP BY run
