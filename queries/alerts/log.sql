-- What happened to these alerts, beyond their counts growing?
INSERT INTO alert_log BY NAME
SELECT
    $now AS logged,
    id AS alert,
    change,
    first_ts,
    if(change = 'withdrawn', 'a late fact or a change of policy disproved it', title) AS note
FROM changed
WHERE change IS NOT NULL;
