-- Which script draws the charts of the handovers that name this digest?
INSERT INTO chart_libraries VALUES ($digest, $script);
