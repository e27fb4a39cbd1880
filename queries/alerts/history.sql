-- What has happened to an alert lately, oldest first?
SELECT logged, change, who, note
FROM (SELECT *, rowid AS entry FROM alert_log WHERE alert = $id ORDER BY entry DESC LIMIT $rows)
ORDER BY entry;
