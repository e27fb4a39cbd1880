-- What is left of the clock's last position? Nothing.
DELETE FROM handover_clock;
