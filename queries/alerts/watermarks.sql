-- How far has each rule got, and as which version of itself?
SELECT rule, seq, version FROM watermarks;
