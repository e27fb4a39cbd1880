"""Score the rules on public transcripts of real agents. Start at `__main__.py`."""
