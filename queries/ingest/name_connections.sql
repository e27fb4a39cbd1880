-- Which stored reports take their name from a later report of the same connection?
UPDATE network_events AS stored
SET connection_host = renamed.host, connection_claimed = renamed.claimed
FROM renamed
WHERE stored.seq >= $first AND stored.connection = renamed.connection;
