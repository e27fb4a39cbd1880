"""Plays the rehearsal's scenarios in real time, for `runwatch demo`. Start at `player.py`."""
