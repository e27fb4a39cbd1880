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
