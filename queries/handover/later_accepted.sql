-- Has a later handover of the same runs been accepted?
SELECT max(later.id)
FROM handovers AS this
JOIN handovers AS later ON later.id > this.id AND later.runs = this.runs AND later.until >= this.until
WHERE this.id = $id AND this.accepted IS NULL AND later.accepted IS NOT NULL;
