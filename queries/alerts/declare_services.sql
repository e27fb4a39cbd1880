-- Which services does the policy declare?
INSERT INTO services BY NAME FROM declared;
