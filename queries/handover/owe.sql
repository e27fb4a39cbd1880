-- Which target is yet to be sent this handover?
INSERT INTO handover_deliveries
SELECT $handover, $target, $label, 'waiting', 0, $now, NULL, NULL
WHERE NOT EXISTS (
    FROM handover_deliveries
    WHERE handover = $handover AND target = $target AND state <> 'readdressed'
);
