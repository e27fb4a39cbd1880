-- Which offered events are stored already, or offered twice?
WITH keyed AS MATERIALIZED (SELECT seq, md5_number(key) AS key FROM offered)
SELECT seq FROM keyed QUALIFY row_number() OVER (PARTITION BY key ORDER BY seq) > 1
UNION
SELECT keyed.seq
FROM {table} AS stored
JOIN keyed USING (key)
WHERE stored.ts BETWEEN $since AND $until;
