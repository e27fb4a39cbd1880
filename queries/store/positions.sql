-- How far has a source been read?
SELECT stream, position FROM positions WHERE source = $source;
