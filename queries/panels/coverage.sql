-- What has each sensor shown of each run's traffic? A run of NULL is the unattributed.
SELECT * FROM coverage WHERE reports > 0 ORDER BY reports DESC, sensor;
