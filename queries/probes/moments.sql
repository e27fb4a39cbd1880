-- When has a probe gone to which places?
SELECT DISTINCT epoch_us(ts), host, dest_ip FROM probe_tries;
