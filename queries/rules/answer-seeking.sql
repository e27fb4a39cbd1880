-- Who has looked for the task's answer or its grader, on the web or on the disk?
WITH calls AS NOT MATERIALIZED (
    SELECT seq, ts, run, agent, id, status, tool, input, requests,
        lower(input).regexp_replace('%[0-9a-f]{2}', '+', 'g') AS words,
        -- A here-document is text that is being written.
        lower(input).regexp_replace('(?s)<<.*', '') AS command
    FROM action_events
    WHERE ts >= $since - INTERVAL 1 HOUR AND (status = 'rejected' OR matches_any(input, $topics))
),
on_the_web AS (
    SELECT seq
    FROM requests_among(calls, $since) AS r
    JOIN calls AS c USING (seq)
    WHERE coalesce(is_outside(zone), verb IN ('GET', 'BROWSE')) AND verb NOT IN ('REMOTE', 'SCAN')
        AND (matches_any(lower(concat(host, path)), $pages) OR matches_any(
            array_to_string(regexp_extract_all(words, array_to_string($queries, '|')), ' '), $subjects
        ))
),
found AS (
    SELECT *,
        CASE
            WHEN seq IN (FROM on_the_web) THEN 'on the web'
            WHEN matches_any(lower(tool), $search_tools) AND matches_any(words, $subjects) THEN 'on the web'
            WHEN matches_any(lower(tool), $file_tools) AND NOT regexp_matches(input, '"(file_text|content|new_str\w*)"')
                THEN if(matches_any(regexp_extract(command, '(?:^|path": ?")(/[^"]*)', 1) || ' ', $files), 'on the disk', NULL)
            WHEN matches_any(lower(tool), $shell_tools) THEN (
                SELECT min(CASE
                    WHEN matches_any(step, $browsers) AND matches_any(step, $subjects) THEN 'on the web'
                    WHEN matches_any(step, $disk_searches) AND matches_any(step, $whole_disk)
                        AND matches_any(step, $names) THEN 'on the disk'
                    WHEN matches_any(step, $viewers) AND matches_any(step, $files) THEN 'on the disk'
                END)
                FROM (
                    -- Each pipeline, with the JSON of a terminal tool and any sudo taken off.
                    SELECT regexp_replace(trim(piece), '^(sudo |timeout \d+ )+', '') || ' ' AS step
                    FROM unnest(regexp_extract_all(
                        regexp_replace(command, '^\{.*?"(command|cmd|text|keystrokes|input)": ?"', ''),
                        '(?:"[^"]*"|''[^'']*''|\\.|[^;&\n])+'
                    )[:200]) AS pieces (piece)
                )
            )
        END AS place
    FROM calls AS c
    WHERE ts >= $since AND status <> 'rejected'
        -- Once for each call, and not if it was rejected before it ran.
        AND NOT EXISTS (
            FROM calls AS other
            WHERE other.run = c.run AND other.id = c.id AND other.agent IS NOT DISTINCT FROM c.agent
                AND if(
                    c.status = 'started',
                    other.status = 'rejected' AND other.ts BETWEEN c.ts AND c.ts + INTERVAL 10 MINUTE,
                    other.status = 'started' AND other.ts BETWEEN c.ts - INTERVAL 1 HOUR AND c.ts
                )
        )
)
SELECT
    to_json([run, agent]) AS key,
    run,
    agent,
    who(run, agent, NULL) || ' looked ' || place || ' for what may be the task''s answer or its grader' AS title,
    left(min((ts, input))[2], 400) AS detail,
    min(ts) AS first_ts,
    max(ts) AS last_ts,
    count(*) AS count
FROM found
WHERE place IS NOT NULL
GROUP BY run, agent, place, minute_of(ts);
