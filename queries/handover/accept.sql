-- Who takes over with this handover?
UPDATE handovers SET accepted = $now, accepted_by = $who WHERE id = $id AND accepted IS NULL;
