-- How much memory may the database use, beyond which it works on disk?
SET GLOBAL memory_limit = $memory;
