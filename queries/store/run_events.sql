-- When did each run start and end?
SELECT epoch_us(ts) AS ts, run, state FROM run_marks;
