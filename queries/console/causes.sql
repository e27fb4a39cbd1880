-- What is known of these connections, and which action caused each?
-- The macro reads this name, and so seeks causes only for the connections that are shown.
WITH network_events AS (
    FROM main.network_events
    WHERE opened BETWEEN $since AND $until AND connection IN (SELECT unnest($connections))
)
SELECT *
FROM connections_between($since, $until, NULL)
ORDER BY list_position($connections, connection);
