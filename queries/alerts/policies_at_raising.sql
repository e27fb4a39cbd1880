-- Which boundaries were in force when each alert was last opened or raised?
SELECT alert, boundaries
FROM (
    SELECT alert, max(logged) AS raised FROM alert_log
    WHERE change IN ('opened', 'raised', 'reopened')
    GROUP BY alert
)
ASOF JOIN policies ON raised >= applied
