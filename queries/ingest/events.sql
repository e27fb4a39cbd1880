-- Where do new events of one type go?
INSERT INTO {table} BY NAME SELECT * REPLACE (md5_number(key) AS key) FROM fresh;
