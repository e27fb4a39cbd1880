"""One message for each event, through kafka-python."""

import atexit
import importlib
import logging
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from runwatch_client.sensor import sensor_name
from runwatch_client.settings import Settings
from runwatch_client.transports import AwayError, Receipt, TooLargeError

TIMEOUT_S = 30
_DEFAULTS = {
    "client_id": "runwatch-client",
    "acks": "all",
    # Ids already make a repeat harmless, and idempotence needs a right that old clusters withhold.
    "enable_idempotence": False,
    "linger_ms": 5,
    "max_block_ms": 10_000,
    "bootstrap_timeout_ms": 10_000,
}
_TOO_LARGE = ("MessageSizeTooLargeError", "RecordListTooLargeError")


class KafkaTransport:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._producer: Any = None
        # Not left to the sending thread, where a fork could catch the import half done.
        with suppress(Exception):
            importlib.import_module("kafka")

    def send(self, lines: Sequence[bytes]) -> Receipt:
        self._producer = self._producer or _new_producer(self._settings)
        # One key keeps a process's events in order.
        topic, key = self._settings.topic, sensor_name().encode()
        try:
            for sent in [self._producer.send(topic, line.rstrip(), key) for line in lines]:
                sent.get(TIMEOUT_S)
        except Exception as error:
            if type(error).__name__ in _TOO_LARGE:
                raise TooLargeError from error
            # The producer's own buffer has no bound, and every retry would add to it.
            self.close()
            raise
        return Receipt()

    def close(self) -> None:
        producer, self._producer = self._producer, None
        if producer:
            producer.close(timeout=0)


def _new_producer(settings: Settings) -> Any:
    try:
        from kafka import KafkaProducer
    except ImportError:
        raise AwayError("RUNWATCH_KAFKA needs the extra runwatch-client[kafka]") from None

    class Producer(KafkaProducer):  # type: ignore[misc]
        def __del__(self) -> None:
            """A forked child must not close its parent's producer."""

    library_log = logging.getLogger("kafka")
    if library_log.level == logging.NOTSET:
        # It logs an error at every reconnection, all over the eval's display.
        library_log.setLevel(logging.CRITICAL)
    options = {**_DEFAULTS, **settings.kafka_options}
    if isinstance(version := options.get("api_version"), list):
        options["api_version"] = tuple(version)
    if unknown := options.keys() - KafkaProducer.DEFAULT_CONFIG.keys():
        # The library's own complaint would quote the values, passwords included.
        raise AwayError(f"RUNWATCH_KAFKA_OPTIONS has unknown keys: {', '.join(sorted(unknown))}")
    brokers = (settings.kafka or "").replace(",", " ").split()
    producer: Any = Producer(**{**options, "bootstrap_servers": brokers})
    # Its exit handler would run before ours, and close it with the last events unsent.
    if cleanup := getattr(producer, "_cleanup", None):
        atexit.unregister(cleanup)
    return producer
