-- Which format is this file in?
SELECT max(version) FROM format_version;
