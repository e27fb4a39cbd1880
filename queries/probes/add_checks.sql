-- Where do these probes' targets stand against their runs' boundaries?
INSERT INTO probe_checks BY NAME FROM placed;
