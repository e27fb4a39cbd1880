-- Which doubts has a finished review answered?
DELETE FROM doubts WHERE seq > $after AND seq <= $upto;
