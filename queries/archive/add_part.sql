-- Which part is about to be written?
INSERT INTO archive_parts VALUES ($id, $run, $folder, 'writing', $archived, NULL, $since, $until, $upto, $events, NULL);
