-- Which alerts call for a person now?
INSERT INTO summons BY NAME
SELECT (SELECT coalesce(max(id), 0) FROM summons) + row_number() OVER (ORDER BY alert) AS id,
    $now AS logged, *
FROM calls;
