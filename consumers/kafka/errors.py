"""The Kafka error, in its own module because kafka-python is slow to import."""


class ClusterError(Exception):
    """The message gives the cause in words that can be shown to an operator."""
