-- Which addresses did DNS just give for which names?
INSERT INTO dns_answers BY NAME FROM answered;
