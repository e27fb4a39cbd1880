"""A seeded, synthetic run. Its hosts and addresses are data, and nothing contacts them."""
