"""The HTTP API, and the guard in front of it and the dashboard. Start at `routes.py`."""
