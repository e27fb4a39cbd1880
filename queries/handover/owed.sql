-- Which handovers are waiting to be sent, oldest first?
SELECT handover, target, label, attempts, next_try, error, written
FROM handover_deliveries
JOIN handovers ON id = handover
WHERE state = 'waiting'
ORDER BY handover, label;
