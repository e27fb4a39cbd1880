-- When was each run first named?
SELECT run, epoch_us(min(first_ts)) FROM activity GROUP BY run;
