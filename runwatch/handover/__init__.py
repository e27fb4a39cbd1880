"""The shift handover: what it says, its four formats and its delivery. Start at `writer.py`."""
