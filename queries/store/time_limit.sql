-- How long may this connection's statements run? Zero is for ever.
SET SESSION max_execution_time = $milliseconds;
