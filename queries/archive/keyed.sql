-- Which offered events are in these parts of the archive?
SELECT seq FROM offered SEMI JOIN (FROM archived_keys WHERE part IN $parts) USING (digest);
