"""The evidence that each boundary holds, and the go or no-go. Start at `readiness.py`."""
