-- What is stored of one alert?
FROM alert_states WHERE id = $id;
