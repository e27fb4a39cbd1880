"""Several monitors, and an overview that shows them all. Start at `member`."""
