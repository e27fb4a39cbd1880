-- Which migration was just applied?
INSERT INTO format_version VALUES ($version, now());
