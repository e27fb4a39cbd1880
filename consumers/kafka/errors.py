"""What can be caught without importing kafka-python, which is slow to import."""


class ClusterError(Exception):
    """The message is the cause, in words fit for the page."""
