"""The DuckDB database. Start at `commit`, which stores batches, and `session`, which queries."""
