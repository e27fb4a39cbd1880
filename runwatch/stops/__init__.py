"""Stopping an agent or a run. Start at `dispatcher`; `decisions` records what was asked."""
