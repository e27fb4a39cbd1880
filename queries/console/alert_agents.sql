-- Who is in these alerts, and has each been stopped? Those who sent the most come first.
WITH members AS (
    SELECT
        alert, run, agent,
        arg_min(destination, (-coalesce(bytes, 0), first_ts)) AS destination,
        min(severity_rank(severity)) AS rank,
        min(first_ts) AS first_ts,
        min(coalesce(detected_ts, first_ts)) AS detected_ts,
        max(last_ts) AS last_ts,
        sum(bytes) AS bytes_out
    FROM alert_sightings
    WHERE alert IN (SELECT unnest($ids::BIGINT[]))
    GROUP BY alert, run, agent
)
SELECT
    *,
    count(*) OVER (PARTITION BY alert) AS total,
    count_if(stopped) OVER (PARTITION BY alert)::INTEGER AS total_stopped
FROM (SELECT *, was_stopped(m.run, m.agent, m.last_ts, $now) AS stopped FROM members AS m)
QUALIFY row_number() OVER (PARTITION BY alert ORDER BY rank, bytes_out DESC, first_ts, agent) <= $rows
ORDER BY alert, rank, bytes_out DESC, first_ts, agent;
