"""Kafka: `source` reads the records, while `survey` asks the cluster how things stand."""
