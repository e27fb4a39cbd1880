"""Open kafka-python's clients with a source's settings, so that they fail fast and say why."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from runwatch.client.kafka_connection.connection import Connection
from runwatch.consumers.kafka.errors import ClusterError
from runwatch.policy.model import SourceSettings

_DEFAULTS = {
    "client_id": "runwatch",
    "bootstrap_timeout_ms": 4_000,
    "request_timeout_ms": 10_000,
    "reconnect_backoff_max_ms": 1_000,
    # A broker answers as soon as it has a record, so this paces only an idle consumer.
    "fetch_max_wait_ms": 300,
}

# It logs an error at every reconnection. A source's state gives the cause instead.
logging.getLogger("kafka").propagate = False


def options_of(settings: SourceSettings, **defaults: Any) -> dict[str, Any]:
    brokers = [broker.strip() for broker in (settings.kafka or "").split(",")]
    return {"bootstrap_servers": brokers, **_DEFAULTS, **defaults, **settings.options}


@contextmanager
def connected(kind: Any, settings: SourceSettings, **overrides: Any) -> Iterator[Any]:
    """A consumer or an admin client. Any failure becomes a ClusterError."""
    connection = Connection()
    try:
        yield connection.open(kind, options_of(settings) | overrides)
    except (ClusterError, InterruptedError):
        raise
    except Exception as error:
        raise ClusterError(f"{settings.kafka}: {connection.cause_of(error)}") from error
    finally:
        with suppress(Exception):
            connection.client.close()
