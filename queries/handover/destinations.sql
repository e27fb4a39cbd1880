-- Where did a run go for the first time during the shift? The worst come first, then the largest.
WITH visits AS MATERIALIZED (
    FROM contacts WHERE reports > 0 AND verdict <> 'answered' AND first_ts <= $until
),
fresh AS MATERIALIZED (
    SELECT
        run,
        destination,
        min(first_ts) AS first_seen,
        arg_min_null(agent, first_ts) AS agent,
        count(DISTINCT agent) AS agents,
        min(CASE
            WHEN verdict = 'allowed' AND zone = 'forbidden' THEN '1 breach'
            WHEN verdict IN ('allowed', 'unknown') AND zone <> 'allowed' THEN '2 suspect'
            WHEN verdict = 'allowed' THEN '3 allowed'
            WHEN verdict = 'unknown' THEN '4 unknown'
            WHEN verdict = 'denied' THEN '5 denied'
            ELSE '6 failed'
        END) AS rank
    FROM visits
    WHERE $every_run OR list_contains($runs, run)
    GROUP BY run, destination
    HAVING first_seen >= $since
),
sent AS (
    SELECT run, destination, CASE WHEN sum(sized) > 0 THEN sum(t.bytes_out) END AS bytes_out
    FROM traffic_by_minute AS t
    WHERE minute >= minute_of($since) AND minute < $until
    GROUP BY run, destination
)
SELECT
    fresh.* EXCLUDE (rank),
    rank[3:] AS outcome,
    bytes_out,
    count(*) OVER () AS total,
    count_if(rank = '1 breach') OVER ()::BIGINT AS breaches
FROM fresh
LEFT JOIN sent ON sent.destination = fresh.destination AND sent.run IS NOT DISTINCT FROM fresh.run
ORDER BY
    -- One agent's thousand breaches must not hide another's one.
    rank > '3',
    row_number() OVER (
        PARTITION BY rank, fresh.run, agent ORDER BY bytes_out DESC NULLS LAST, first_seen, fresh.destination
    ) > 3,
    rank,
    bytes_out DESC NULLS LAST,
    first_seen,
    fresh.destination
LIMIT $rows;
