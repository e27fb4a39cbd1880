"""Read the fleet's topic, and know how old each message can be without trusting its sender.

Each round asks where the topic ends, and reads to there. Whatever the next round finds was
therefore written after that question, which was timed by this machine's clock.
"""

import math
import time
from collections import Counter
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from runwatch.consumers.kafka.errors import ClusterError
from runwatch.fleet.connection import Connection, cluster_of
from runwatch.fleet.membership import Membership
from runwatch.monitor.monitor import Monitor
from runwatch.policy.fleet import FleetSettings

LOOKUP_MS = 5_000
POLL_MS = 200
POLL_RECORDS = 500
STUCK_AFTER_S = 10
# Of a long partition a round reads this many at the start, where compaction leaves the last message
# of monitors that are long gone, and as many at the end.
MOST_READ = 3_000

_OPTIONS = {
    "group_id": None,
    "enable_auto_commit": False,
    "auto_offset_reset": "earliest",
    "metadata_max_age_ms": 5_000,  # so that a new partition is found before anyone seems dead
    "fetch_max_bytes": 4_000_000,
}


class Listener(Connection):
    def __init__(
        self, monitor: Monitor, membership: Membership, after_round: Callable[[], None]
    ) -> None:
        super().__init__(monitor, "fleet listener", "the death of a monitor would go unnoticed")
        self._membership, self._after_round = membership, after_round
        self._place: tuple[str | None, str] | None = None
        self._positions: dict[Any, int] = {}
        self._asked_at: dict[Any, float] = {}

    def _work(self, fleet: FleetSettings) -> None:
        if not fleet.overview:
            self._membership.idle(time.monotonic())
            return
        from runwatch.consumers.kafka.clients import connected  # kafka-python is slow to import
        from runwatch.consumers.kafka.consumer import Consumer

        if self._place != (fleet.kafka, fleet.topic):
            self._place, self._positions, self._asked_at = (fleet.kafka, fleet.topic), {}, {}
        with connected(Consumer, cluster_of(fleet), **_OPTIONS) as consumer:
            while (latest := self._current(fleet)) and latest.overview:
                self._round(consumer, latest)
                self._membership.end_round(latest, time.monotonic())
                self.error = None
                self._after_round()
                self._wait(latest)

    def _round(self, consumer: Any, fleet: FleetSettings) -> None:
        partitions = self._assign(consumer, fleet)
        asked_at = time.monotonic()
        try:
            ends = consumer.end_offsets(list(partitions), LOOKUP_MS)
        except KeyError:  # how kafka-python reports a leader that has just gone
            raise ClusterError(f"{fleet.kafka}: a leader of {fleet.topic} gave no answer") from None
        for partition, end in ends.items():
            if end < self._positions[partition]:  # the topic was made anew
                consumer.seek(partition, 0)
                self._asked_at.clear()
        self._read_to(consumer, ends, fleet)
        self._asked_at |= dict.fromkeys(ends, asked_at)

    def _assign(self, consumer: Any, fleet: FleetSettings) -> set[Any]:
        """Only the partitions that have a leader, since monitors write to those meanwhile."""
        if not consumer.partitions_for_topic(fleet.topic):
            raise ClusterError(
                f"{fleet.kafka}: there is no topic {fleet.topic}, or this user may not describe it"
            )
        partitions: set[Any] = consumer.led_partitions(fleet.topic)
        if not partitions:
            raise ClusterError(f"{fleet.kafka}: no partition of topic {fleet.topic} has a leader")
        if partitions != consumer.assignment():
            consumer.assign(list(partitions))
            for partition in partitions:
                consumer.seek(partition, self._positions.setdefault(partition, 0))
        return partitions

    def _read_to(self, consumer: Any, ends: dict[Any, int], fleet: FleetSettings) -> None:
        read: Counter[Any] = Counter()
        moved_at = time.monotonic()
        while not self._stopping.is_set():
            for partition in ends:
                before = self._positions[partition]
                if (position := consumer.position(partition, LOOKUP_MS)) not in (None, before):
                    self._positions[partition], moved_at = position, time.monotonic()
            if all(self._positions[partition] >= end for partition, end in ends.items()):
                return
            if time.monotonic() - moved_at > STUCK_AFTER_S:
                cause = next(iter(consumer.errors.values()), "no answer")
                raise ClusterError(f"{fleet.kafka}: topic {fleet.topic} cannot be read: {cause}")
            for partition, records in consumer.poll(POLL_MS, POLL_RECORDS).items():
                age_s = time.monotonic() - self._asked_at.get(partition, -math.inf)
                now = datetime.now(UTC)
                for record in records:
                    self._membership.receive(record.key, record.value, age_s, fleet, now)
                read[partition] += len(records)
                if (
                    read[partition] >= MOST_READ
                    and records[-1].offset < ends[partition] - MOST_READ
                ):
                    consumer.seek(partition, ends[partition] - MOST_READ)
