-- From when on are this part's events recognised?
UPDATE archive_parts SET keyed_after = (SELECT max(seq) FROM changes) WHERE id = $id;
