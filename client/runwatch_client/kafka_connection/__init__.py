"""How the client and the monitor both connect to Kafka. Start at `connection.py`."""
