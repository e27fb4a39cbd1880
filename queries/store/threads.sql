-- How many threads may work on a query?
SET GLOBAL threads = $threads;
