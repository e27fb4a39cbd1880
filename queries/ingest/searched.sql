-- How far back has the search for canaries come?
UPDATE canary_searches SET upto = $upto WHERE upto > $upto;
