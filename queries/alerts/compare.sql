-- How does what a rule found differ from its stored alerts?
WITH stored AS (FROM alert_states WHERE rule = $rule),
standing AS (
    SELECT
        coalesce(
            s.id,
            (SELECT coalesce(max(id), 0) FROM alert_states)
                + row_number() OVER (PARTITION BY s.id IS NULL ORDER BY f.first_ts, f.key)
        ) AS id,
        CASE
            WHEN s.id IS NULL THEN 'opened'
            WHEN s.state = 'resolved' THEN 'reopened'
            WHEN severity_rank(f.severity) < severity_rank(s.severity) THEN 'raised'
            WHEN severity_rank(f.severity) > severity_rank(s.severity) THEN 'lowered'
        END AS change,
        -- A wall-clock rule knows only the present, so a spell keeps the times at which it began.
        $wall AND s.state <> 'resolved' AS ongoing,
        f.key::VARCHAR AS key, f.severity, f.run::VARCHAR AS run, f.agent::VARCHAR AS agent,
        f.destination::VARCHAR AS destination, f.title, f.detail::VARCHAR AS detail,
        f.count::BIGINT AS count, f.last_ts,
        if(ongoing, s.first_ts, f.first_ts) AS first_ts,
        if(ongoing, s.detected_ts, f.detected_ts) AS detected_ts,
        if(change IN ('opened', 'reopened', 'raised'), 'open', s.state) AS state,
        CASE WHEN change IS NULL OR change = 'lowered' THEN s.owner END AS owner
    FROM found AS f
    LEFT JOIN stored AS s ON s.key = f.key
    WHERE f.count > 0
        AND (
            s.id IS NULL
            OR s.state = 'resolved'
            OR (f.severity, f.agent::VARCHAR, f.title, f.detail::VARCHAR, f.count)
                IS DISTINCT FROM (s.severity, s.agent, s.title, s.detail, s.count)
            OR (NOT $wall AND (f.first_ts, f.detected_ts) <> (s.first_ts, s.detected_ts))
            OR abs(epoch(f.last_ts) - epoch(s.last_ts)) > if($wall, 10, 0)
        )
),
-- A wall-clock rule lists all that holds. Any other withdraws an alert by counting it at zero.
fallen AS (
    SELECT
        * EXCLUDE (rule, snoozed_until)
        REPLACE (
            'resolved' AS state,
            if($wall, $now, last_ts) AS last_ts,
            if($wall, 'cleared', 'withdrawn') AS resolution
        ),
        if($wall, 'cleared', 'withdrawn') AS change
    FROM stored
    WHERE state <> 'resolved'
        AND if(
            $wall,
            key NOT IN (SELECT key::VARCHAR FROM found),
            key IN (SELECT key::VARCHAR FROM found WHERE count = 0)
        )
)
SELECT * EXCLUDE (ongoing) FROM standing
UNION ALL BY NAME
FROM fallen;
