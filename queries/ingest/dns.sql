-- name: dns_answers
-- Which addresses did DNS just give for which names?
INSERT INTO dns_answers BY NAME FROM answered;

-- name: names
-- Under which names did DNS recently give each address? The client's own lookup comes first.
WITH recent AS MATERIALIZED (
    SELECT address, name, client, epoch_us(ts) - $slack AS usable_from
    FROM dns_answers
    WHERE ts BETWEEN $since AND $until AND address IN (SELECT address FROM asked)
),
-- One address can have thousands of names; only its latest few are tried for every connection.
latest AS (
    SELECT address, name
    FROM recent
    GROUP BY address, name
    QUALIFY row_number() OVER (PARTITION BY address ORDER BY max(usable_from) DESC, name) <= 16
),
tried AS (
    SELECT seq, address, opened, latest.name FROM asked JOIN latest USING (address)
    UNION
    SELECT seq, address, opened, claim FROM asked WHERE claim IS NOT NULL
),
found AS (
    SELECT seq, opened, recent.name, usable_from, true AS own
    FROM asked
    ASOF JOIN recent
        ON asked.address = recent.address AND asked.client = recent.client AND opened >= usable_from
    UNION ALL
    SELECT seq, opened, recent.name, usable_from, false
    FROM asked
    ASOF JOIN recent ON asked.address = recent.address AND opened >= usable_from
    UNION ALL
    SELECT seq, opened, recent.name, usable_from, false
    FROM tried
    ASOF JOIN recent
        ON tried.address = recent.address AND tried.name = recent.name AND opened >= usable_from
)
SELECT seq, name
FROM found
WHERE opened - usable_from <= $memory + $slack
GROUP BY seq, name
ORDER BY seq, bool_or(own) DESC, max(usable_from) DESC, name;

-- name: own_names
-- Under which name did each client itself last get this address? If it claims a name, only that counts.
WITH own AS MATERIALIZED (
    SELECT ts, address, client, name
    FROM dns_answers
    SEMI JOIN asked USING (address, client)
    WHERE ts BETWEEN $since AND $until
)
SELECT seq, name
FROM (SELECT * REPLACE (coalesce(claim, '') AS claim) FROM asked) AS a
ASOF JOIN (SELECT *, unnest(['', name]) AS claim FROM own) AS o
    ON a.address = o.address AND a.client = o.client AND a.claim = o.claim AND a.until >= o.ts
WHERE o.ts >= a.since;

-- name: sole_names
-- During which times did each address have its one name? The name is NULL for an address with several.
WITH recent AS MATERIALIZED (
    SELECT address, name, epoch_us(ts) AS answered
    FROM dns_answers
    WHERE ts BETWEEN $since AND $until AND address IN (SELECT address FROM asked)
),
named AS (
    SELECT address, if(min(name) = max(name), min(name), NULL) AS name FROM recent GROUP BY address
),
-- Answers within one range are never so far apart that the name lapses between them.
spans AS (
    SELECT address, min(answered) - $slack AS since, max(answered) + $memory AS until
    FROM recent
    GROUP BY address, answered // $memory
)
SELECT address, name, since, until FROM named JOIN spans USING (address) ORDER BY since DESC;

-- name: ipv6_names
-- Which addresses have the names with an IPv6 address had, and since when?
SELECT name, address, epoch_us(min(ts))
FROM dns_answers
WHERE ts BETWEEN $since AND $until
GROUP BY name, address
QUALIFY bool_or(contains(address, ':')) OVER (PARTITION BY name);
