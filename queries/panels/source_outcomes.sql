-- In which formats did each source's records come, and why were any skipped?
SELECT source, split_part(outcome, ':', 1) AS outcome, latest_reason AS what, count
FROM tallies
WHERE outcome LIKE 'skipped: %' OR outcome LIKE 'format: %'
ORDER BY count DESC, what;
