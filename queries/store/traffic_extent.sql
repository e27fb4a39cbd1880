-- What does the writer need to know of stored traffic to skip look-ups that can find nothing?
SELECT
    epoch_us(max(opened)),
    coalesce(list(DISTINCT witness_of(sensor, format, vantage)) FILTER (kind <> 'dns'), []),
    EXISTS (FROM dns_answers)
FROM network_events;
