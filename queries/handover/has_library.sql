-- Is this version of the chart library kept?
SELECT EXISTS (FROM chart_libraries WHERE digest = $digest);
