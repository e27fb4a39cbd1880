"""Apart from the rest, so that the command line can name it without importing the sensor."""


class SensorError(Exception):
    """The sensor cannot do its work. The message says what to do about it."""
