-- Which stored events have an offered key, within a stretch of sequence numbers?
SELECT offered.key AS offered_key, stored.* EXCLUDE (key)
FROM {table} AS stored
JOIN offered ON stored.key = md5_number(offered.key)
WHERE stored.seq BETWEEN $first AND $last;
