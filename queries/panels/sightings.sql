-- What kinds of traffic were stored most recently, for finding resolvers and proxies among them?
SELECT DISTINCT kind, verdict, src_ip, reported_host, dest_ip, dest_port, method, format
FROM (FROM network_events ORDER BY seq DESC LIMIT 20000);
