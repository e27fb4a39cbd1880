-- Which handled alerts has traffic touched since a watermark?
SELECT DISTINCT alert
FROM cover
SEMI JOIN (FROM contacts WHERE seq > $after) AS c
    -- A report that is attributed afresh changes who is in an alert, even one that names no place.
    ON c.run IS NOT DISTINCT FROM cover.run AND coalesce(c.destination = cover.destination, true);
