-- Under which number is this handover kept?
INSERT INTO handovers
SELECT
    coalesce(max(id), 0) + 1, $written, $who, $scheduled, $since, $until, $zone, $runs, $tone, $word,
    $verdict, $todos, $notes, $synthetic, NULL, NULL
FROM handovers
RETURNING id;
