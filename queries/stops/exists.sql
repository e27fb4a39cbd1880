-- Is there such a stop?
SELECT count(*) > 0 FROM stops WHERE id = $id;
