-- Which events of one type lie in a stretch of sequence numbers?
SELECT * EXCLUDE (key), epoch_us(ts) AS micros FROM {table} WHERE seq BETWEEN $first AND $last;
