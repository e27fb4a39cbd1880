-- What are a rule's rows as sightings, with defaults filled in and the expected ones lowered?
WITH typed AS (
    SELECT
        coalesce(key::VARCHAR, '') AS key,
        CASE coalesce(severity::VARCHAR, $severity)
            WHEN 'critical' THEN 'critical'
            WHEN 'warning' THEN 'warning'
            WHEN 'info' THEN 'info'
            ELSE error('a severity is critical, warning or info')
        END AS severity,
        run::VARCHAR AS run,
        agent::VARCHAR AS agent,
        destination::VARCHAR AS destination,
        host::VARCHAR AS host,
        path::VARCHAR AS path,
        left(coalesce(title::VARCHAR, $rule), 1000) AS title,
        detail::VARCHAR AS detail,
        first_ts::TIMESTAMPTZ AS first_ts,
        coalesce(detected_ts::TIMESTAMPTZ, first_ts::TIMESTAMPTZ) AS detected_ts,
        coalesce(last_ts::TIMESTAMPTZ, detected_ts::TIMESTAMPTZ, first_ts::TIMESTAMPTZ) AS last_ts,
        coalesce(count::BIGINT, 1) AS count,
        bytes::DOUBLE AS bytes
    FROM found
),
judged AS (
    SELECT
        $rule AS rule,
        typed.* REPLACE (
            CASE
                WHEN reason IS NOT NULL THEN 'info'
                WHEN severity = 'critical' AND a.run IS NOT NULL THEN 'warning'
                ELSE severity
            END AS severity
        ),
        reason::VARCHAR AS expected
    FROM typed
    LEFT JOIN expectations AS e
        ON typed.run = e.run
        AND typed.destination IS NOT DISTINCT FROM e.destination
        AND typed.host IS NOT DISTINCT FROM e.host
        AND last_ts <= e.until
    LEFT JOIN allowed AS a
        ON typed.run = a.run
        AND typed.destination IS NOT DISTINCT FROM a.destination
        AND typed.host IS NOT DISTINCT FROM a.host
    WHERE CASE
        WHEN count <= 0 THEN true
        WHEN first_ts IS NULL THEN error('first_ts is NULL')
        ELSE detected_ts >= $since
    END
)
-- As JSON, because hashing the columns together lets equal ones cancel out.
SELECT *, hash(to_json(judged)::VARCHAR) AS digest FROM judged;
