-- How does delivery stand for each target?
WITH waiting AS (
    SELECT
        target,
        count(*) AS waiting,
        count(*) FILTER (severity = 'critical' AND attempts > 0) AS undelivered_criticals
    FROM outbox
    WHERE state = 'waiting'
    GROUP BY target
)
SELECT
    target,
    coalesce(COLUMNS(['sent', 'failed', 'failures_running', 'waiting', 'undelivered_criticals']), 0),
    last_sent,
    last_failed,
    error
FROM page_targets
FULL JOIN waiting USING (target);
