-- Which sensors' heartbeats show that they are still there?
SELECT sensor FROM sensors
WHERE NOT signed_off AND epoch($now::TIMESTAMPTZ) - epoch(last_received) < 3 * beat_interval_s;
