-- Which hosts do new commands name that have not been held against their run's boundary?
SELECT run, split_part(request, ' ', 2) AS host
FROM action_events, unnest(requests) AS listed (request)
WHERE seq > $after AND requests IS NOT NULL AND host <> '-'
EXCEPT
SELECT run, host FROM named_places;
