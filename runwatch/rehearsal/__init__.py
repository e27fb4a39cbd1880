"""Synthetic incidents and ordinary runs, scored against a policy. Start at `runner.py`."""
