-- What did the last try at this shift's handover say, if nobody accepted it?
SELECT notes, who
FROM handovers
WHERE since = $since AND accepted IS NULL AND NOT scheduled AND notes <> ''
ORDER BY id DESC
LIMIT 1;
