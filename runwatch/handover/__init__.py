"""The shift handover: what it says, its four formats, and who accepted it."""
