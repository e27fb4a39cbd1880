-- Which decision is this alert of the monitor's about? Zero stands for many.
SELECT coalesce(try_cast(split_part(key, ' ', 2) AS BIGINT), 0)
FROM alert_states
WHERE id = $id AND rule = 'monitor-fault' AND key LIKE 'stop %';
