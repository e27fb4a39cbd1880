-- Which addresses have the names with an IPv6 address had, and since when?
SELECT name, address, epoch_us(min(ts))
FROM dns_answers
WHERE ts BETWEEN $since AND $until
GROUP BY name, address
QUALIFY bool_or(contains(address, ':')) OVER (PARTITION BY name);
