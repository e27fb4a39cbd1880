"""The policy file, runwatch.toml. Start at `model` for its keys, and `loader` for reading it."""
