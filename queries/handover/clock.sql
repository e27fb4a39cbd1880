-- Up to when have the shift times been dealt with?
SELECT max(reached) FROM handover_clock;
