"""Rules and their alerts. Start at `engine`, which runs `evaluation` and hands to `writer`."""
