-- Which of today's targets have not had what these stranded rows were to tell?
SELECT alert, targets.target, audience, reason, severity, late
FROM outbox AS stranded
JOIN targets USING (audience)
WHERE id IN (SELECT unnest($ids))
    AND NOT EXISTS (
        FROM outbox
        WHERE alert = stranded.alert
            AND target = targets.target
            AND state = 'sent'
            AND created >= stranded.created
    );
