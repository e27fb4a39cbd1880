-- Which old DNS answers can name no stored traffic? The lookups themselves are events, and are kept.
DELETE FROM dns_answers
WHERE ts < $before AND epoch_us(ts) // 86400000000 NOT IN (
    SELECT day + step
    FROM (SELECT DISTINCT epoch_us(opened) // 86400000000 AS day FROM network_events WHERE opened IS NOT NULL),
        range(-7, 2) AS steps (step)
);
