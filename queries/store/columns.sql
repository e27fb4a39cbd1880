-- Which columns does a table have?
SELECT column_name, data_type FROM duckdb_columns() WHERE table_name = $name ORDER BY column_index;
