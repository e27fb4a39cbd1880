-- name: columns
-- Which columns does each stored table have?
SELECT table_name, list(column_name ORDER BY column_index), list(data_type ORDER BY column_index)
FROM duckdb_columns()
SEMI JOIN (FROM duckdb_tables() WHERE NOT temporary) USING (table_oid)
GROUP BY table_name
ORDER BY table_name;

-- name: all_rows
-- What does a table hold?
FROM {table};

-- name: native
-- What are a file's rows, in the database's own types?
SELECT {native} FROM filed;

-- name: portable
-- What are these rows, in types that any reader of Parquet knows?
SELECT {portable} FROM ({rows});

-- name: checksum
-- How many rows are there, and what does each column add up to? The anchor ties a value to its row.
SELECT count(*), coalesce(sum(hash({anchor}, hash(COLUMNS(*)))), 0)::VARCHAR FROM ({rows});

-- name: append
-- Where do a backup's rows go?
INSERT INTO {table} BY NAME {rows};

-- name: empty
-- What did the migrations put in a new backup's table?
DELETE FROM {table};

-- name: remove
-- Which stored rows equal one in the file, in every column?
DELETE FROM {table} AS stored
USING ({rows}) AS back
WHERE stored.{anchor} BETWEEN $first AND $last AND stored.{anchor} = back.{anchor} AND {alike};

-- name: put_back_events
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

-- name: put_back_records
-- Which of a file's rows are not stored?
INSERT INTO {table} BY NAME
FROM ({rows}) AS back
ANTI JOIN (FROM {table} WHERE {anchor} BETWEEN $first AND $last) AS stored ON {alike};

-- name: drop_answers
-- Which old DNS answers can name no stored traffic? The lookups themselves are events, and are kept.
DELETE FROM dns_answers
WHERE ts < $before AND epoch_us(ts) // 86400000000 NOT IN (
    SELECT day + step
    FROM (SELECT DISTINCT epoch_us(opened) // 86400000000 AS day FROM network_events WHERE opened IS NOT NULL),
        range(-7, 2) AS steps (step)
);

-- name: sequences
-- How many numbers has each sequence given out, at most?
SELECT sequence_name, greatest(last_value, start_value - 1) FROM duckdb_sequences() WHERE NOT temporary;

-- name: advance
-- How is a backup's sequence brought as far?
SELECT max(nextval('{table}')) FROM range($count);
