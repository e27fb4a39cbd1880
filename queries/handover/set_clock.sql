-- Up to when have the shift times now been dealt with?
INSERT INTO handover_clock VALUES ($reached);
