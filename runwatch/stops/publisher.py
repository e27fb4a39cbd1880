"""Offer stops on a Kafka topic, again and again until they are settled.

Clients read only the topic's end. So one that restarts still gets a pending stop, and none ever
gets an old one.
"""

import json
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import closing

from runwatch.consumers.kafka.errors import ClusterError
from runwatch.consumers.kafka.producer import Producer
from runwatch.policy.model import SourceSettings
from runwatch.scheduler import Worker
from runwatch.stops.offers import Offer

RETRY_S = 2
# A stop is repeated after a quarter of the time that it has been on offer, within these bounds.
SOONEST_S, LATEST_S = 1, 15


class Publisher:
    """One cluster's. It is connected only while it has something to offer."""

    def __init__(self, source: SourceSettings, topic: str, on_change: Callable[[], None]) -> None:
        self.source, self.topic = source, topic
        self.error: str | None = None
        self.has_tried = False
        self._on_change = on_change
        self._offers: Sequence[Offer] = ()
        self._times: dict[str, tuple[float, float]] = {}  # first sent, and next due
        self._woken = threading.Event()
        impact = f"stops are not offered on source {source.name}"
        self._worker = Worker(f"stops on {source.name}", self._step, impact)
        self._worker.start()

    def offer(self, offers: Sequence[Offer]) -> None:
        self._offers = offers
        self._woken.set()

    def close(self) -> None:
        self._worker.stop(0)
        self._woken.set()

    def _step(self) -> float:
        try:
            with closing(Producer(self.source)) as producer:
                while not self._worker.stopping.is_set():
                    self._woken.clear()
                    self._publish(producer)
                    self._woken.wait(SOONEST_S / 4)
        except ClusterError as error:
            self._report(str(error))
        return RETRY_S

    def _publish(self, producer: Producer) -> None:
        now = time.monotonic()
        due = [each for each in self._offers if self._times.get(each["id"], (0, 0))[1] <= now]
        if not due:
            return
        producer.send(self.topic, [(it["run"].encode(), json.dumps(it).encode()) for it in due])
        for each in due:
            first = self._times.get(each["id"], (now, now))[0]
            self._times[each["id"]] = first, now + min(max(SOONEST_S, (now - first) / 4), LATEST_S)
        self._report(None)

    def _report(self, error: str | None) -> None:
        if not self.has_tried or error != self.error:
            self.error, self.has_tried = error, True
            self._on_change()
