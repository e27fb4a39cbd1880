"""The DuckDB file: opening it, writing to it in whole commits, and reading it safely."""
