"""What the API and the commands can do, each written once. Start at `registry.py`."""
