"""Read every partition of the topics, from the offsets that were stored with the rows."""

import time
import zlib
from concurrent.futures import Future
from functools import partial
from typing import Any

import msgspec
from kafka import KafkaConsumer, TopicPartition
from kafka.errors import OffsetOutOfRangeError
from msgspec import Struct

from runwatch.consumers.framing import is_one_object, split_whole
from runwatch.consumers.kafka.clients import connected
from runwatch.consumers.kafka.survey import Layout, stream_of
from runwatch.consumers.kafka.surveyor import Surveyor
from runwatch.consumers.source import Health, Intake, Source
from runwatch.events import times
from runwatch.policy.model import Duration, SourceSettings
from runwatch.policy.sources import FIXED_KAFKA_OPTIONS
from runwatch.store.batch import Batch, Gap, Receipt

POLL_MS = 100
POLL_RECORDS = 5_000
LOOKUP_MS = 5_000
# Stands among the positions once the source has chosen where to start.
_BEGUN = "begun"


class Position(Struct, omit_defaults=True):
    offset: int  # the next to read
    topic_id: str | None = None
    end: int = 0  # the furthest that the partition was known to reach
    # The last record read, by which a topic without an id is recognised.
    last: int | None = None
    mark: str | None = None


class KafkaSource(Source):
    def __init__(self, settings: SourceSettings, intake: Intake) -> None:
        super().__init__(settings, intake)
        self._surveyor = Surveyor(settings, self._stopping)
        self._positions: dict[TopicPartition, Position] = {}
        self._unverified: set[TopicPartition] = set()
        self._read_error = ""
        self._read_failed = 0.0

    def start(self) -> None:
        self._surveyor.thread.start()
        super().start()

    def join(self, timeout: float) -> None:
        super().join(timeout)
        self._surveyor.thread.join(timeout)

    def health(self) -> Health:
        state, detail, backlog, lag_s = self._surveyor.verdict()
        if state == "reading" and self._read_error:
            state, detail = "unreachable", self._read_error
        self._report(state, detail, backlog, lag_s)
        return self._health

    def _failed(self, error: Exception) -> None:
        # As in the survey, a single failure is no outage.
        if time.monotonic() - self._read_failed < 30:
            self._read_error = str(error) or type(error).__name__
        self._read_failed = time.monotonic()

    def _read(self, positions: dict[str, str]) -> None:
        while (layout := self._surveyor.layout) is None:
            if self._stopping.wait(0.05):
                return
        outages = self._surveyor.outages

        def is_current() -> bool:
            now = self._surveyor
            same = (
                now.outages == outages and now.layout and now.layout.partitions == layout.partitions
            )
            return bool(same) and not self._stopping.is_set()

        start = self.settings.start
        if _BEGUN not in positions and not layout.partitions:
            self._hand_over(self._decoder.new_batch(), ())
        elif _BEGUN in positions and start == "latest":
            start = "earliest"  # all that is in a partition made since then is new
        if not layout.partitions:
            while is_current():
                self._stopping.wait(0.1)
            return
        options = {**FIXED_KAFKA_OPTIONS, "group_id": None, "metrics_enabled": False}
        with connected(KafkaConsumer, self.settings, **options) as consumer:
            self._resume(consumer, layout, positions, start)
            self.begun, began = True, time.monotonic()
            while is_current():
                self._poll(consumer)
                if self._read_error and time.monotonic() - began > 3:
                    self._read_error = ""

    def _resume(self, consumer: Any, layout: Layout, saved: dict[str, str], start: str) -> None:
        consumer.assign(list(layout.partitions))
        batch = self._decoder.new_batch()
        self._positions, self._unverified = {}, set()
        new = [each for each in layout.partitions if stream_of(each) not in saved]
        for partition, offset in _starting_offsets(consumer, new, start).items():
            self._positions[partition] = Position(offset, layout.partitions[partition])
            consumer.seek(partition, offset)
        for partition in layout.partitions.keys() - new:
            position = msgspec.json.decode(saved[stream_of(partition)], type=Position)
            known_id, topic_id = position.topic_id, layout.partitions[partition]
            self._positions[partition], position.topic_id = position, topic_id or known_id
            if known_id and topic_id and known_id != topic_id:
                self._start_over(consumer, partition, batch)
            elif position.last is not None:
                self._unverified.add(partition)
                consumer.seek(partition, position.last)
            else:
                consumer.seek(partition, position.offset)
        self._hand_over(batch, tuple(self._positions))

    def _poll(self, consumer: Any) -> None:
        try:
            fetched = consumer.poll(timeout_ms=POLL_MS, max_records=POLL_RECORDS)
        except OffsetOutOfRangeError as error:
            batch = self._decoder.new_batch()
            for partition in error.args[0]:
                self._out_of_range(consumer, partition, batch)
            self._hand_over(batch, tuple(error.args[0]))
            return
        batch, moved = self._decoder.new_batch(), set(fetched)
        for partition, messages in fetched.items():
            position = self._positions[partition]
            if partition in self._unverified:
                self._unverified.discard(partition)
                if messages[0].offset == position.last and _mark(messages[0]) != position.mark:
                    self._start_over(consumer, partition, batch)
                    continue
                messages = [message for message in messages if message.offset >= position.offset]
            if messages:
                self._decode(stream_of(partition), messages, batch)
                position.last, position.mark = messages[-1].offset, _mark(messages[-1])
                position.offset = messages[-1].offset + 1
        if not fetched:
            moved = self._pass_markers(consumer)
        if moved:
            self._hand_over(batch, tuple(moved))

    def _pass_markers(self, consumer: Any) -> set[TopicPartition]:
        """Transaction markers and aborted records take up offsets, but are never returned."""
        moved = set()
        for partition, position in self._positions.items():
            if self._surveyor.ends.get(partition, 0) > position.offset:
                reached = consumer.position(partition, timeout_ms=0) or 0
                if reached > position.offset:
                    position.offset = reached
                    moved.add(partition)
        return moved

    def _decode(self, stream: str, messages: list[Any], batch: Batch) -> None:
        add = self._decoder.add
        for message in messages:
            value = message.value or b""
            where = f"{stream} offset {message.offset}"
            # With this key, a record read again (under a new source name, say) is stored once.
            key = f"{where} {_mark(message)}"
            if is_one_object(value) and b"\n" not in value:
                add(batch, value, key, where)
            elif records := split_whole(value):
                for index, record in enumerate(records):
                    among = record if len(records) > 1 else None
                    add(batch, record.raw, f"{key} {index}", where, among)
            else:
                batch.skipped["empty message"] += 1

    def _out_of_range(self, consumer: Any, partition: TopicPartition, batch: Batch) -> None:
        position = self._positions[partition]
        first = consumer.beginning_offsets([partition], LOOKUP_MS)[partition]
        if position.offset > consumer.end_offsets([partition], LOOKUP_MS)[partition]:
            self._start_over(consumer, partition, batch)
            return
        if first > position.offset:
            cause = f"offsets {position.offset} to {first - 1} were deleted by retention"
            batch.gaps.append(Gap(stream_of(partition), first - position.offset, "records", cause))
        position.offset, position.last = max(first, position.offset), None
        self._unverified.discard(partition)
        consumer.seek(partition, position.offset)

    def _start_over(self, consumer: Any, partition: TopicPartition, batch: Batch) -> None:
        old = self._positions[partition]
        cause = f"the topic was recreated or cut back, after being read to offset {old.offset}"
        unread = old.end - old.offset
        batch.gaps.append(
            Gap(stream_of(partition), unread if unread > 0 else None, "records", cause)
        )
        # From zero, so that what retention has taken of the new topic shows as a gap too.
        self._positions[partition] = Position(0, old.topic_id)
        self._unverified.discard(partition)
        self._surveyor.ends = {**self._surveyor.ends, partition: 0}
        self._surveyor.forget_lag()
        consumer.seek(partition, 0)

    def _hand_over(self, batch: Batch, moved: tuple[TopicPartition, ...]) -> None:
        if not moved or batch.records == 0:
            batch.positions[_BEGUN] = "{}"
        for partition in moved:
            position = self._positions[partition]
            position.end = max(position.end, self._surveyor.ends.get(partition, 0))
            batch.positions[stream_of(partition)] = msgspec.json.encode(position).decode()
        offsets = {partition: self._positions[partition].offset for partition in moved}
        batch.stored.add_done_callback(partial(self._stored, offsets))
        self._submit(batch)

    def _stored(self, offsets: dict[TopicPartition, int], outcome: Future[Receipt]) -> None:
        if outcome.exception() is None:
            self._surveyor.stored.update(offsets)


def _starting_offsets(
    consumer: Any, partitions: list[TopicPartition], start: str
) -> dict[TopicPartition, int]:
    if not partitions:
        return {}
    if start == "earliest":
        return dict(consumer.beginning_offsets(partitions, LOOKUP_MS))
    offsets = dict(consumer.end_offsets(partitions, LOOKUP_MS))
    if start != "latest":
        moment_ms = max(0, times.now() // 1000 - round(Duration(start).seconds * 1000))
        found = consumer.offsets_for_times(dict.fromkeys(partitions, moment_ms), LOOKUP_MS)
        offsets.update({each: at.offset for each, at in found.items() if at and at.offset >= 0})
    return offsets


def _mark(message: Any) -> str:
    return f"{message.timestamp} {zlib.crc32(message.value or b'')}"
