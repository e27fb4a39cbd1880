-- Is this a regular expression that a rule can use?
SELECT regexp_matches('', $pattern);
