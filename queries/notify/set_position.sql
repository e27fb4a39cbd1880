-- How far have the summons been read?
UPDATE paging_position SET summons = $summons;
