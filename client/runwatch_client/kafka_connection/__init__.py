"""How every part connects to Kafka: start at `connection.py`.

The monitor and the sensor use these same files, as `runwatch.kafka_connection`. So imports between
them are relative, and they import nothing else of the client's.
"""
