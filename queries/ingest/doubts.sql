-- What must be looked at again?
INSERT INTO doubts
SELECT $seq, about, subject, min(since), max(until) FROM doubted GROUP BY about, subject;
