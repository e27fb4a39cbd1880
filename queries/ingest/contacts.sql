-- Who has now been where? With a sign of -1, these reports are taken out again.
MERGE INTO contacts AS stored
USING (
    SELECT
        run, agent, service, destination, boundary, zone,
        outcome AS verdict,
        min(ts) AS first_ts,
        max(greatest(ts, end_ts)) AS last_ts,
        arg_min_null(host, ts) AS first_host,
        arg_min_null(src_ip, ts) AS first_src_ip,
        min(host) IS DISTINCT FROM max(host) AS several_hosts,
        $sign * count(*) AS reports,
        $sign * coalesce(sum(new_connections), 0) AS connections,
        $sign * coalesce(sum(new_bytes), 0) AS bytes_out,
        $sign * count(new_bytes) AS sized,
        $seq AS seq
    FROM (SELECT *, outcome_of(kind, verdict, zone, answers) AS outcome FROM fresh)
    WHERE outcome IS NOT NULL
    GROUP BY run, agent, service, destination, boundary, zone, outcome
) AS entry
ON stored.destination = entry.destination
    AND stored.zone = entry.zone
    AND stored.verdict = entry.verdict
    AND stored.run IS NOT DISTINCT FROM entry.run
    AND stored.agent IS NOT DISTINCT FROM entry.agent
    AND stored.service IS NOT DISTINCT FROM entry.service
    AND stored.boundary IS NOT DISTINCT FROM entry.boundary
WHEN MATCHED THEN UPDATE SET
    first_ts = if(stored.reports = 0, entry.first_ts, least(stored.first_ts, entry.first_ts)),
    last_ts = if(stored.reports = 0, entry.last_ts, greatest(stored.last_ts, entry.last_ts)),
    first_host = if(
        stored.reports = 0 OR entry.first_ts < stored.first_ts, entry.first_host, stored.first_host
    ),
    first_src_ip = if(
        stored.reports = 0 OR entry.first_ts < stored.first_ts,
        entry.first_src_ip,
        stored.first_src_ip
    ),
    several_hosts = entry.several_hosts OR stored.reports <> 0 AND (
        stored.several_hosts OR stored.first_host IS DISTINCT FROM entry.first_host
    ),
    reports = stored.reports + entry.reports,
    connections = stored.connections + entry.connections,
    bytes_out = stored.bytes_out + entry.bytes_out,
    sized = stored.sized + entry.sized,
    seq = entry.seq
WHEN NOT MATCHED THEN INSERT BY NAME;
