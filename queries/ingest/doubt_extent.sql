-- Which doubts has no review taken up yet, and which stored reports could they concern?
WITH waiting AS (
    SELECT max(seq) AS upto, min(since) AS since, max(until) AS until FROM doubts WHERE seq > $after
)
SELECT upto, min(seq), max(seq)
FROM waiting
LEFT JOIN (
    SELECT seq
    FROM network_events
    WHERE opened >= (SELECT since FROM waiting)
        AND opened <= (SELECT until FROM waiting)
        -- What was stored after a doubt arose was judged with its fact in hand.
        AND seq <= (SELECT upto FROM waiting)
) ON true
GROUP BY upto;
