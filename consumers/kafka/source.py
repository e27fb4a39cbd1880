"""The Kafka source: run a reader process for the current partitions, and queue its batches.

kafka-python is slow to import, so it is imported only once there is a source.
"""

import subprocess
import time
from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import msgspec

from runwatch.consumers import pipe
from runwatch.consumers.kafka.errors import ClusterError
from runwatch.consumers.pipe import BatchMessage, KafkaJob, spawn
from runwatch.consumers.source import Health, Intake, Source
from runwatch.policy.model import SourceSettings, as_json
from runwatch.store.batch import Batch, Receipt

if TYPE_CHECKING:
    from kafka import TopicPartition

TopicIds = dict["TopicPartition", str | None]

# A second failure within the first time is an outage. It ends after the second time without one.
FAILURE_MEMORY_S = 30
RECOVERED_S = 3
# Stored among the positions once the source has chosen its starting offsets.
_BEGUN = "begun"


class KafkaSource(Source):
    def __init__(self, settings: SourceSettings, intake: Intake) -> None:
        from runwatch.consumers.kafka.watcher import ClusterWatcher

        super().__init__(settings, intake)
        self._watcher = ClusterWatcher(settings, self._stopping)
        self._reader: subprocess.Popen[bytes] | None = None
        self._read_error = ""
        self._read_failed = -float("inf")

    def start(self) -> None:
        self._watcher.worker.start()
        super().start()

    def stop(self) -> None:
        super().stop()
        if self._reader:
            self._reader.kill()

    def join(self, timeout: float) -> None:
        super().join(timeout)
        self._watcher.worker.stop(timeout)

    def health(self) -> Health:
        state, detail, backlog, lag_s = self._watcher.status()
        if state in ("reading", "partial") and self._read_error:
            state, detail = "unreachable", self._read_error
        self._report(state, detail, backlog, lag_s)
        return replace(self._health, shares=self._watcher.shares)

    def _failed(self, error: Exception) -> None:
        if time.monotonic() - self._read_failed < FAILURE_MEMORY_S:
            self._read_error = str(error) or type(error).__name__
        self._read_failed = time.monotonic()

    def _read(self, positions: dict[str, str]) -> None:
        while (layout := self._watcher.layout) is None:
            if self._stopping.wait(0.02):
                return
        # A partition whose leader does not answer is left for the next reader.
        assigned = {partition: layout.partitions[partition] for partition in layout.ends}
        is_current = partial(
            self._is_current, assigned, self._watcher.outages, self._intake.canaries()
        )
        self._watcher.fetch_problems = {}
        if not assigned:
            self._submit(Batch(self.settings.name, 0, positions={_BEGUN: "{}"}))
            while is_current():
                self._stopping.wait(0.05)
            return
        with self._spawn(assigned, positions) as reader:
            assert reader.stdout
            try:
                began, extra = time.monotonic(), {_BEGUN: "{}"}
                while is_current():
                    message = pipe.receive(reader.stdout, BatchMessage)
                    if message is None or message.error:
                        raise ClusterError(message.error if message else "the reader process ended")
                    self._watcher.fetch_problems = message.problems
                    self._queue(message, extra)
                    self.begun, extra = True, {}
                    if time.monotonic() - began > RECOVERED_S:
                        self._read_error = ""
            finally:
                reader.kill()

    def _is_current(self, assigned: TopicIds, outages: int, canaries: object) -> bool:
        latest = self._watcher.layout
        assert latest
        return (
            not self._stopping.is_set()
            and assigned.items() <= latest.partitions.items()
            and assigned.keys() >= latest.ends.keys()
            and self._watcher.outages == outages
            and self._intake.canaries() == canaries
        )

    def _spawn(self, assigned: TopicIds, positions: dict[str, str]) -> subprocess.Popen[bytes]:
        # A partition that was created after the first start is read from its beginning.
        later = self.settings.start == "latest" and _BEGUN in positions
        job = KafkaJob(
            msgspec.json.decode(as_json(self.settings)),
            [(p.topic, p.partition, topic_id) for p, topic_id in assigned.items()],
            positions,
            "earliest" if later else self.settings.start,
            dict(self._intake.canaries()),
        )
        self._reader = reader = spawn("runwatch.consumers.kafka.reader")
        assert reader.stdin
        pipe.send(reader.stdin, job)
        return reader

    def _queue(self, message: BatchMessage, extra: dict[str, str]) -> None:
        from kafka import TopicPartition

        batch = message.batch(self.settings.name)
        batch.positions |= extra
        if message.gaps:
            self._watcher.forget_lag()
        if not batch.is_empty():
            offsets = {TopicPartition(topic, n): offset for topic, n, offset in message.offsets}
            batch.stored.add_done_callback(partial(self._stored, offsets))
            self._submit(batch)

    def _stored(self, offsets: dict["TopicPartition", int], outcome: Future[Receipt]) -> None:
        if outcome.exception() is None:
            self._watcher.stored.update(offsets)
