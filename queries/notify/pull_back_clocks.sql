-- Which times lie ahead because the clock was set back, and would hold up a page until then?
UPDATE escalations SET latest = $now WHERE latest > $now;
