-- How has delivery to this target gone, with this attempt?
INSERT INTO page_targets
SELECT
    $target, ok::INT, (NOT ok)::INT, (NOT ok AND $is_fault)::INT,
    if(ok, $now, NULL), if(ok, NULL, $now), $error
FROM (SELECT $error IS NULL AS ok)
ON CONFLICT DO UPDATE SET
    sent = sent + excluded.sent,
    failed = failed + excluded.failed,
    failures_running = if(excluded.sent > 0, 0, failures_running + excluded.failures_running),
    last_sent = coalesce(excluded.last_sent, last_sent),
    last_failed = coalesce(excluded.last_failed, last_failed),
    error = excluded.error;
