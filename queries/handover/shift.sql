-- Who is on shift, and does a newer handover wait? With none accepted, the newest is the measure.
SELECT
    id AS handover,
    accepted_by AS who,
    accepted AS since,
    until AS as_of,
    (
        SELECT max(id) FROM handovers AS newer
        WHERE newer.accepted IS NULL AND newer.id >= taken.id
    ) AS waiting
FROM handovers AS taken
ORDER BY accepted IS NULL, id DESC
LIMIT 1;
