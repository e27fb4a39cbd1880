-- Which handovers are kept, newest first, and how did sending each go?
SELECT
    handovers.*,
    coalesce(sent_to, []) AS sent_to,
    coalesce(unsent, []) AS unsent
FROM handovers
LEFT JOIN (
    SELECT
        handover,
        list(label ORDER BY label) FILTER (state = 'sent') AS sent_to,
        list(
            concat(label, ': ', error, if(state = 'waiting', '; it will be tried again', '; given up'))
            ORDER BY label
        ) FILTER (state IN ('waiting', 'abandoned') AND error IS NOT NULL) AS unsent
    FROM handover_deliveries
    GROUP BY handover
) ON handover = id
WHERE $id IS NULL OR id = $id
ORDER BY id DESC
LIMIT $rows;
