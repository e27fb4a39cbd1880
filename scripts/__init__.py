"""A local Kafka cluster, and the generators of the manual's reference tables."""
