-- What has each sensor shown of each run's traffic? Before a launch there is only a probe's, which
-- may belong to no run, and is placed by its address.
SELECT run, NULL AS src_ip, sensor, format, reports, traffic, sized, named + answered AS named
FROM coverage
WHERE reports > 0 AND run IS NOT NULL
UNION ALL (
    SELECT
        NULL, src_ip, sensor, format,
        count(*),
        count_if(kind <> 'dns'),
        count_if(kind <> 'dns' AND bytes_out IS NOT NULL),
        count_if(if(kind = 'dns', answers IS NOT NULL, reported_host IS NOT NULL))
    FROM network_events
    WHERE run IS NULL AND service IS NULL
    GROUP BY src_ip, sensor, format
    LIMIT $rows
);
