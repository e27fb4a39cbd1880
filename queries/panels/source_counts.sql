-- What has become of each source's records?
SELECT * FROM (
    SELECT
        source,
        coalesce(sum(count) FILTER (outcome = 'stored'), 0) AS stored,
        coalesce(sum(count) FILTER (outcome = 'duplicate'), 0) AS duplicate,
        coalesce(sum(count) FILTER (outcome = 'rejected'), 0) AS rejected,
        coalesce(sum(count) FILTER (outcome LIKE 'skipped%'), 0) AS skipped,
        count(*) FILTER (outcome = 'gap') AS gaps,
        coalesce(sum(count) FILTER (outcome = 'gap'), 0) AS missed,
        max(latest) FILTER (outcome IN ('stored', 'duplicate')) AS last_event
    FROM (
        SELECT source, outcome, count, latest FROM tallies
        UNION ALL
        SELECT source, 'gap', size, noticed FROM gaps
    )
    GROUP BY source
)
ORDER BY source;
