"""Kafka: `reader` polls in a process of its own, and `surveyor` asks the cluster how things stand."""
