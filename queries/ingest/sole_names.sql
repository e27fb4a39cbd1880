-- While does its one name stand for each address? The name is NULL for an address with several.
WITH recent AS MATERIALIZED (
    SELECT address, name, epoch_us(ts) AS answered
    FROM dns_answers
    WHERE ts BETWEEN $since AND $until AND address IN (SELECT address FROM asked)
),
named AS (
    SELECT address, if(min(name) = max(name), min(name), NULL) AS name FROM recent GROUP BY address
),
-- Answers within one stretch are never so far apart that the name lapses between them.
stretches AS (
    SELECT address, min(answered) - $slack AS since, max(answered) + $memory AS until
    FROM recent
    GROUP BY address, answered // $memory
)
SELECT address, name, since, until FROM named JOIN stretches USING (address) ORDER BY since DESC;
