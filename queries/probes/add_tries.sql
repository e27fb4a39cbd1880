-- Which ways did these probes try?
INSERT INTO probe_tries BY NAME FROM tried;
