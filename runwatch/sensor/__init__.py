"""`runwatch sensor`: network events from the kernel's connection table. Start at `service.py`."""


class SensorError(Exception):
    """The sensor cannot do its work. The message says what to do about it."""
