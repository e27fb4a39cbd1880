-- Which tables does this file hold?
SELECT table_name FROM duckdb_tables() WHERE NOT temporary;
