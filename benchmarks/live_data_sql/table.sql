-- How would ClickHouse hold the raw events? Already attributed and classified, and sorted for these questions.
CREATE TABLE events (
    type LowCardinality(String),
    ts Int64 CODEC(Delta, LZ4),
    run LowCardinality(String),
    agent LowCardinality(String),
    tool LowCardinality(String),
    status LowCardinality(String),
    destination LowCardinality(String),
    zone LowCardinality(String),
    outcome LowCardinality(String),
    new_bytes UInt32,
    new_connections UInt8
)
ENGINE = MergeTree
ORDER BY (type, run, ts);
