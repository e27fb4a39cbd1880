"""Open one of kafka-python's clients so that it creates no topic, and can say why it failed."""

import re
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from kafka.errors import (
    KafkaTimeoutError,
    TopicAuthorizationFailedError,
)
from kafka.net.compat import KafkaNetClient
from kafka.net.manager import KafkaConnectionManager
from kafka.net.selector import NetworkSelector
from kafka.partitioner import DefaultPartitioner

from .options import arguments_of

_PLAINLY = {
    "ECONNREFUSED": "the connection was refused; check the address, and that the broker is up",
    "socket disconnected": "the broker hung up; check security_protocol and the credentials",
    "InvalidReceiveError": "it speaks TLS, or is no Kafka broker; check security_protocol",
    "UNEXPECTED_EOF": "it hung up during the TLS handshake; check security_protocol",
    "IllegalSaslStateError": "this port takes no SASL; check security_protocol",
}


class Connection:
    """One KafkaConsumer, KafkaProducer or KafkaAdminClient, from before it is opened."""

    def __init__(self) -> None:
        self.client: Any = None
        self.network: Any = None
        self._failures: dict[Any, str] = {}  # by broker, for as long as it cannot be reached

    def open(self, kind: Any, options: Mapping[str, Any]) -> Any:
        """Options that only another kind of client takes are left out."""
        arguments = {**arguments_of(options), "kafka_client": self._new_network}
        try:
            self.client = kind(**{k: v for k, v in arguments.items() if k in kind.DEFAULT_CONFIG})
        except Exception:
            # A constructor that cannot bootstrap leaves its network thread running.
            with suppress(Exception):
                self.network.close()
            raise
        return self.client

    def cause_of(self, error: Exception, topic: str | None = None) -> str:
        """kafka-python raises only a time-out for a refusal, a wrong password or no topic."""
        if isinstance(error, TopicAuthorizationFailedError) and topic:
            return f"this user may not use topic {topic}; check its name and its ACLs"
        if isinstance(error, KafkaTimeoutError) and (failures := list(self._failures.values())):
            return failures[-1]
        if isinstance(error, KafkaTimeoutError) and topic and self.client:
            if topic in self.network.cluster.topics():
                return f"topic {topic} takes no writes: it lacks a leader, or replicas in sync"
            return f"there is no topic {topic}; check its name, or create it"
        return described(error)

    def _new_network(self, **config: Any) -> Any:
        selector = NetworkSelector(**config)
        manager = _Manager(selector, self._failures, config)
        self.network = KafkaNetClient(selector, manager)
        # kafka-python takes this option, but does not pass it on to where it counts.
        self.network.cluster.config["allow_auto_create_topics"] = False
        return self.network


def described(error: Exception) -> str:
    return (str(error) or type(error).__name__).removeprefix("KafkaConnectionError: ")


class _Manager(KafkaConnectionManager):  # type: ignore[misc]
    def __init__(self, selector: Any, failures: dict[Any, str], config: dict[str, Any]) -> None:
        # Or a broker that drops packets would hold a request for up to 30 s.
        limits = ("socket_connection_setup_timeout_ms", "socket_connection_setup_timeout_max_ms")
        super().__init__(selector, **config, **dict.fromkeys(limits, config["request_timeout_ms"]))
        self._failures = failures

    def get_connection(self, node_id: Any, *arguments: Any, **options: Any) -> Any:
        connection = super().get_connection(node_id, *arguments, **options)
        if not connection.init_future.is_done:
            connection.init_future.add_both(partial(self._attempted, node_id))
        return connection

    def _attempted(self, node_id: Any, outcome: object) -> None:
        is_bootstrap = self.cluster.is_bootstrap(node_id)
        key = "bootstrap" if is_bootstrap else node_id
        if not isinstance(outcome, Exception):
            self._failures.pop(key, None)
            return
        cause = described(outcome)
        # The last attempt always runs out of time. And kafka-python drops a broker's reason if the
        # end of the connection arrives together with it.
        is_vague = isinstance(outcome, KafkaTimeoutError) or re.search("timed out|disconn", cause)
        if key not in self._failures or not is_vague:
            broker = None if is_bootstrap else self.cluster.broker_metadata(node_id)
            where = f"broker {node_id} at {broker.host}:{broker.port}: " if broker else ""
            self._failures[key] = where + next(
                (v for k, v in _PLAINLY.items() if k in cause), cause
            )


class AvailablePartitioner(DefaultPartitioner):  # type: ignore[misc]
    """By key, but to another partition while that one has no leader."""

    def partition(self, topic: str, *arguments: Any) -> int:
        chosen: int = super().partition(topic, *arguments)
        available: list[int] = sorted(arguments[-1].available_partitions_for_topic(topic))
        if chosen in available or not available:
            return chosen
        return available[chosen % len(available)]
