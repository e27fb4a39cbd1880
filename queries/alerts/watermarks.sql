-- How far has each rule got?
SELECT rule, seq FROM watermarks;
