"""The sources: Kafka, HTTP, followed files and imports. Start at `decoder`, which they share."""
