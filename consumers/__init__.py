"""The way in: Kafka, HTTP, followed files and imports, all through one decoder."""
