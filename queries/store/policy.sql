-- Which boundaries were last in force?
SELECT boundaries FROM policies ORDER BY rowid DESC LIMIT 1;
