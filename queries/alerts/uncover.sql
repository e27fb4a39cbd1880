-- Which alerts does nobody's handling speak for any more?
DELETE FROM cover WHERE alert IN (SELECT id FROM uncovered);
