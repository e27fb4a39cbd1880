-- Which input was lost or could not be read during the shift?
SELECT source, min(noticed) AS since, max(noticed) AS until, sum(size)::BIGINT AS size, unit,
    false AS rejected
FROM gaps
WHERE noticed BETWEEN $since AND $until
GROUP BY source, unit
UNION ALL
SELECT source, min(received), max(received), count(*), 'records', true
FROM rejected_records
WHERE received BETWEEN $since AND $until
GROUP BY source
ORDER BY since;
