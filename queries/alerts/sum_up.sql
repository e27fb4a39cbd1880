-- What do the sightings add up to, for each alert that holds a touched problem or is one?
SELECT
    coalesce(flood, key) AS key,
    min({
        'rank': severity_rank(severity), 'detected_ts': detected_ts, 'first_ts': first_ts,
        'agent': agent, 'run': run, 'destination': destination, 'title': title,
        'severity': severity, 'expected': expected
    }) AS lead,
    max((-severity_rank(severity), last_ts, detail)) FILTER (detail IS NOT NULL)[3] AS detail,
    max((detected_ts, title))[2] AS latest,
    -- Each count(DISTINCT) would set up a hash table, which takes longer than all the rest.
    list_unique(list(sightings.key)) AS problems,
    list_unique(list(coalesce(run, '') || chr(0) || agent)) AS agents,
    list_unique(list(destination)) AS destinations,
    min(first_ts) AS first_ts,
    max(last_ts) AS last_ts,
    sum(count)::BIGINT AS count
FROM sightings
LEFT JOIN folds USING (rule, key)
WHERE rule = $rule AND ($everything OR coalesce(flood, key) IN (
    SELECT coalesce(flood, key) FROM touched LEFT JOIN (FROM folds WHERE rule = $rule) USING (key)
))
GROUP BY 1;
