-- What do these reports show of each run? With a sign of -1, they are taken out again.
MERGE INTO coverage AS stored
USING (
    SELECT
        run,
        sensor,
        format,
        $sign * count(*) AS reports,
        $sign * count(agent) AS with_agent,
        $sign * count(service) AS from_service,
        $sign * count_if(kind <> 'dns') AS traffic,
        $sign * count_if(kind <> 'dns' AND bytes_out IS NOT NULL) AS sized,
        $sign * count_if(kind <> 'dns' AND reported_host IS NOT NULL) AS named,
        $sign * count_if(kind = 'http') AS requests,
        $sign * count_if(kind = 'dns') AS lookups,
        $sign * count_if(kind = 'dns' AND answers IS NOT NULL) AS answered
    FROM fresh
    GROUP BY run, sensor, format
) AS entry
ON stored.sensor = entry.sensor
    AND stored.run IS NOT DISTINCT FROM entry.run
    AND stored.format IS NOT DISTINCT FROM entry.format
WHEN MATCHED THEN UPDATE SET
    reports = stored.reports + entry.reports,
    with_agent = stored.with_agent + entry.with_agent,
    from_service = stored.from_service + entry.from_service,
    traffic = stored.traffic + entry.traffic,
    sized = stored.sized + entry.sized,
    named = stored.named + entry.named,
    requests = stored.requests + entry.requests,
    lookups = stored.lookups + entry.lookups,
    answered = stored.answered + entry.answered
WHEN NOT MATCHED THEN INSERT BY NAME;
