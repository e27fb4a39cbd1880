-- What do the sensors themselves say that they lost?
INSERT INTO gaps
SELECT least(ts, received), source, sensor, lost, unit, cause FROM gap_events WHERE seq > $after;
