-- Under which boundaries was this alert raised?
SELECT boundaries FROM ({alerts/policies_at_raising}) WHERE alert = $id;
