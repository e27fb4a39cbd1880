-- From which event on may there be news of a recent stop? NULL where there is no such stop.
SELECT min(seq) FROM stops WHERE requested > $since;
