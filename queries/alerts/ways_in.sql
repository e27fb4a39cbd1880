-- Has anything been imported, and has anything come live?
SELECT count_if(source = $imports) > 0, count_if(source <> $imports) > 0
FROM tallies
WHERE outcome = 'stored';
