-- Up to which event is each canary still to be looked for?
SELECT canary, upto FROM canary_searches;
