"""Reading and writing Kafka. Start at `source`, which runs the `reader` and the `watcher`."""
