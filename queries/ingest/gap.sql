-- What was lost before it could be read?
INSERT INTO gaps VALUES ($noticed, $source, $stream, $size, $unit, $cause);
