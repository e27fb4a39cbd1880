-- Up to which event must every canary be looked for again?
UPDATE canary_searches SET upto = greatest(upto, $upto);
