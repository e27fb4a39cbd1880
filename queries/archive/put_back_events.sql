-- Which of a file's events are not stored? One that was sent again, before the part had digests, is
-- there by its key.
INSERT INTO {table} BY NAME
FROM ({rows}) AS back
ANTI JOIN (SELECT seq FROM {table} WHERE seq BETWEEN $first AND $last) USING (seq)
ANTI JOIN (
    SELECT key FROM {table}
    WHERE seq > $upto AND seq <= coalesce($keyed_after, seq) AND run IS NOT DISTINCT FROM $run
) USING (key)
ORDER BY seq;
