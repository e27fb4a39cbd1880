-- Which rules have seen anything lately? Planning the search for offenders costs far more.
SELECT DISTINCT rule FROM sightings WHERE last_ts > $since AND severity <> 'info';
