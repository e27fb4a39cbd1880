"""Decisions to stop an agent or a run, or to let it continue, and what became of them."""
