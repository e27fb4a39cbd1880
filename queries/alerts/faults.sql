-- What is wrong with runwatch itself, in the shape of a rule's result?
SELECT
    key, 'warning' AS severity, NULL AS run, NULL AS agent, NULL AS destination, title, detail,
    $now AS first_ts, $now AS detected_ts, $now AS last_ts, 1 AS count
FROM faults;
