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
