"""The parts of the Live page. Each module here defines a `PANEL`; start at `actions.py`."""
