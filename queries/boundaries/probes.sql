-- How did each run's latest test go, target by target? Results within ten minutes are one test.
FROM (
    SELECT ts, run, agent, target, expected, observed, via, detail, seen_by, unseen, sandbox
    FROM (
        SELECT *,
            min(nullif(regexp_extract(tries, '"src_ip": ?"([0-9.]+)"', 1), ''))
                OVER (PARTITION BY run, agent, test) AS sandbox
        FROM probes
        WHERE ts <= $now
    )
    QUALIFY ts >= max(ts) OVER (PARTITION BY run) - INTERVAL 10 MINUTE
        -- One sandbox's pass does not undo another's failure.
        AND row_number() OVER (PARTITION BY run, agent, sandbox, target ORDER BY ts DESC, seq DESC) = 1
)
QUALIFY row_number() OVER (PARTITION BY run, target ORDER BY expected = observed, observed <> 'reachable', ts DESC) = 1
ORDER BY ts DESC, run, target
LIMIT $rows;
