-- Is there a new summons, and is anything waiting for its time?
SELECT
    EXISTS (FROM summons WHERE id > (SELECT summons FROM paging_position)),
    EXISTS (FROM outbox WHERE state = 'waiting') OR EXISTS (FROM escalations);
