"""Kafka: `reader` polls in its own process, and `surveyor` asks the cluster how things stand."""
