-- What does this alert hold, as a person handles it? One with no sightings holds what it names.
INSERT INTO cover BY NAME
FROM holdings([$id::BIGINT])
UNION ALL BY NAME
SELECT id AS alert, run, agent, destination, false AS wrote 
FROM alert_states
WHERE id = $id AND id NOT IN (SELECT alert FROM alert_sightings);
