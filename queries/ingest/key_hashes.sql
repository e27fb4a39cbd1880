-- By which hashes are these keys located, and the other half of each call? See ActionEvent.identity.
SELECT
    (md5_number(key) >> 64)::UBIGINT AS hash,
    CASE WHEN $has_halves THEN (
        md5_number(if(ends_with(key, 'start'), left(key, -5) || 'end', left(key, -3) || 'start')) >> 64
    )::UBIGINT END AS other_half
FROM offered;
