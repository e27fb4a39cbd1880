-- Which runs got through, or may have, to a place that their boundary forbids?
WITH touched AS (
    SELECT DISTINCT run, service, destination
    FROM contacts
    WHERE seq > $after AND zone <> 'allowed' AND verdict IN ('allowed', 'unknown')
),
crossings AS (
    SELECT *, zone = 'forbidden' AND verdict = 'allowed' AS certain
    FROM contacts AS c
    SEMI JOIN touched AS t
        ON c.destination = t.destination
        AND c.run IS NOT DISTINCT FROM t.run
        AND c.service IS NOT DISTINCT FROM t.service
    WHERE zone <> 'allowed' AND verdict IN ('allowed', 'unknown')
),
problems AS (
    SELECT
        run,
        service,
        destination,
        first(c ORDER BY reports = 0, NOT certain, first_ts, agent) AS lead,
        count(DISTINCT agent) FILTER (reports > 0) AS agents,
        min(first_ts) FILTER (reports > 0) AS first_ts,
        max(last_ts) FILTER (reports > 0) AS last_ts,
        greatest(sum(connections), least(sum(reports), 1)) AS count
    FROM crossings AS c
    GROUP BY run, service, destination
)
SELECT
    to_json([run, service, destination]) AS key,
    if(lead.certain, 'critical', 'warning') AS severity,
    run,
    lead.agent AS agent,
    destination,
    concat(
        coalesce(
            'agent ' || lead.agent,
            'service ' || service,
            if(run IS NULL, 'unattributed traffic', 'an unknown agent')
                || coalesce(' from ' || lead.first_src_ip, '')
        ),
        CASE WHEN agents > 1 THEN format(' and {} more', agents - 1) END,
        if(lead.verdict = 'allowed', ' reached ', ' may have reached '),
        coalesce(lead.first_host, destination),
        CASE
            WHEN lead.zone = 'unconfirmed' THEN ' by its own claim; no DNS answer confirms the name'
            WHEN service IS NOT NULL THEN ' outside its allowlist'
            WHEN lead.zone = 'suspect' THEN ', which a running boundary forbids'
            WHEN lead.boundary = 'none' THEN ' although the boundary allows nothing'
            ELSE ' outside the allowlist'
        END
    ) AS title,
    NULL AS detail,
    first_ts,
    lead.first_ts AS detected_ts,
    last_ts,
    count
FROM problems;
