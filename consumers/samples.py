"""Read a little of a source, to show what would become of it. Nothing is stored."""

import io
import time
from pathlib import Path
from typing import IO, TYPE_CHECKING

from runwatch.consumers.decoder import Decoder
from runwatch.consumers.formats.support.detection import Stream
from runwatch.consumers.imports import (
    DAMAGE,
    chunks_of,
    describe_damage,
    document_batches,
    is_document,
)
from runwatch.consumers.lines import LineReader
from runwatch.events import times
from runwatch.events.limits import MEGABYTE
from runwatch.policy.model import SourceSettings
from runwatch.policy.sources import FIXED_KAFKA_OPTIONS
from runwatch.store.batch import Batch, Reject

if TYPE_CHECKING:
    from kafka import TopicPartition

    from runwatch.consumers.kafka.metadata import Layout

KAFKA_RECORDS = 2_000
KAFKA_TIMEOUT_S = 5
_TAIL_BYTES = 16_384


def sample_file(file: IO[bytes], name: str, decoder: Decoder, size: int = MEGABYTE) -> Batch:
    """The start of a file, which is where its header is."""
    decoder.stream, chunks = Stream(), chunks_of(file)
    try:
        head = next(chunks, b"")
        if is_document(head):
            return next(document_batches(head, chunks, name, decoder))
        is_whole = len(head) <= size and not next(chunks, b"")
    except DAMAGE as error:
        damaged = decoder.new_batch()
        damaged.rejects.append(Reject(name, describe_damage(error), ""))
        return damaged
    return LineReader(decoder, name).read(head[:size], final=is_whole)


def zone_offset(path: Path, decoder: Decoder) -> int | None:
    """By how many minutes a file's last line differs from its own clock, if a zone explains it."""
    with path.open("rb") as file:
        file.seek(max(0, file.seek(0, io.SEEK_END) - _TAIL_BYTES))
        tail = file.read()
    batch = LineReader(decoder, str(path)).read(tail, final=True)
    if not batch.events or "ts:assumed" not in (batch.events[-1].flags or ()):
        return None
    minutes = (batch.events[-1].ts - path.stat().st_mtime_ns // 1000) / times.MINUTE
    half_hours = round(minutes / 30) * 30
    return half_hours if 0 < abs(half_hours) <= 14 * 60 and abs(minutes - half_hours) < 2 else None


def sample_kafka(source: SourceSettings, layout: "Layout") -> Batch:
    """The latest records of each partition. Fetch errors are added to the layout's problems."""
    from runwatch.consumers.kafka.clients import connected  # kafka-python is slow to import
    from runwatch.consumers.kafka.consumer import Consumer
    from runwatch.consumers.kafka.messages import decode_messages
    from runwatch.consumers.kafka.metadata import problem_of, stream_of
    from runwatch.consumers.kafka.reader import LOOKUP_MS, POLL_MS

    decoder, partitions = Decoder(source), list(layout.ends)
    batch, streams = decoder.new_batch(), {each.topic: Stream() for each in partitions}
    if not partitions:
        return batch
    with connected(Consumer, source, **FIXED_KAFKA_OPTIONS, group_id=None) as consumer:
        consumer.assign(partitions)
        firsts = consumer.beginning_offsets(partitions, LOOKUP_MS)
        ends = consumer.end_offsets(partitions, LOOKUP_MS)
        for each in partitions:
            consumer.seek(each, max(firsts[each], ends[each] - KAFKA_RECORDS // len(ends) - 1))

        def is_done(partition: "TopicPartition") -> bool:
            # Even an empty one is fetched, to learn whether this user may.
            is_fetched = consumer.highwater(partition) is not None
            is_read = is_fetched and consumer.position(partition) >= ends[partition]
            return is_read or partition in consumer.errors

        deadline = time.monotonic() + KAFKA_TIMEOUT_S
        while time.monotonic() < deadline and not all(map(is_done, partitions)):
            for partition, messages in consumer.poll(timeout_ms=POLL_MS).items():
                decoder.stream = streams[partition.topic]
                decode_messages(decoder, stream_of(partition), messages, batch)
        layout.problems.update({stream_of(p): problem_of(e) for p, e in consumer.errors.items()})
    return batch
