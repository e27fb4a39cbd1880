"""Unpack the record batches of one partition's fetch, within limits.

A batch that cannot be read gives one message in its place, whose value is a `Lost`.
"""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from kafka.record.default_records import DefaultRecordBatch
from kafka.record.legacy_records import LegacyRecordBatch
from kafka.record.util import decode_varint
from msgspec import Struct

from runwatch import words
from runwatch.consumers.compression import TooLargeError
from runwatch.consumers.framer import Lost
from runwatch.consumers.kafka.codecs import inflated
from runwatch.events import limits

_LENGTH_AT, _LENGTH_ENDS, _MAGIC_AT = 8, 12, 16
_HEADER_BYTES = DefaultRecordBatch.HEADER_STRUCT.size
_ABORT_MARKER = b"\0\0"  # how a control record's key ends
_ABSENT = 1  # a length of -1
_TOO_LARGE = f"inflates past the limit of {limits.KAFKA_BATCH_BYTES // limits.MEGABYTE} MB"


class Message(Struct, gc=False):
    """The parts of a ConsumerRecord that runwatch reads."""

    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None


class Unpacked(NamedTuple):
    messages: list[Message]
    next_offset: int
    leader_epoch: int  # or -1, where it is not known
    size: int  # once inflated


def unpacked(
    data: bytes, offset: int, aborted: Iterable[Any], damaged: dict[int, int] | None
) -> Iterator[Unpacked]:
    """Each batch's messages from `offset` on, less those of the `aborted` transactions.

    `damaged` counts how often each batch has failed its checksum. With None, none is checked.
    """
    transactions = _Transactions(aborted)
    for raw in _frames(data):
        base = int.from_bytes(raw[:_LENGTH_AT], signed=True)
        try:
            magic = raw[_MAGIC_AT]
            batch = DefaultRecordBatch(raw) if magic == 2 else LegacyRecordBatch(raw, magic)
            is_valid = damaged is None or batch.validate_crc()
        except Exception:
            batch, is_valid = None, False
        if is_valid:
            found = _read(batch, raw, transactions)
        else:
            failures = 2 if damaged is None else damaged.get(base, 0) + 1
            if damaged is not None:
                damaged[base] = failures
            if failures == 1:
                return  # it may have been damaged only on its way here, so it is fetched again
            if failures > 2 and base < offset:
                continue  # its header claims offsets that belong to the batches after it
            found = _damaged(batch, max(base, offset))
        if found.next_offset > offset:
            messages = found.messages
            if messages and messages[0].offset < offset:
                messages = [message for message in messages if message.offset >= offset]
            offset = found.next_offset
            yield found._replace(messages=messages)


def _frames(data: bytes) -> Iterator[memoryview]:
    """The broker may cut the last batch short."""
    at, view = 0, memoryview(data)
    while (length := int.from_bytes(data[at + _LENGTH_AT : at + _LENGTH_ENDS])) > 0:
        if (end := at + _LENGTH_ENDS + length) > len(data):
            return
        yield view[at:end]
        at = end


class _Transactions:
    """A producer's batches are aborted from a given offset up to its next abort marker."""

    def __init__(self, aborted: Iterable[Any]) -> None:
        self._to_come = sorted(((t.first_offset, t.producer_id) for t in aborted), reverse=True)
        self._producers: set[int] = set()

    def is_aborted(self, batch: Any) -> bool:
        while self._to_come and self._to_come[-1][0] <= batch.last_offset:
            self._producers.add(self._to_come.pop()[1])
        return bool(batch.is_transactional) and batch.producer_id in self._producers

    def end(self, batch: Any, markers: list[Message]) -> None:
        # Compaction takes the marker out of an old control batch, and leaves the batch.
        if any((marker.key or b"").endswith(_ABORT_MARKER) for marker in markers):
            self._producers.discard(batch.producer_id)


def _read(batch: Any, raw: memoryview, transactions: _Transactions) -> Unpacked:
    if batch.magic < 2:
        return _legacy(batch, raw)
    messages: list[Message] = []
    records = b""
    try:
        if not transactions.is_aborted(batch) or batch.is_control_batch:
            if batch.records_count > limits.REQUEST_RECORDS:
                raise _UnreadableError(f"holds over {limits.REQUEST_RECORDS:,} records")
            records = _inflated(batch.compression_type, bytes(raw[_HEADER_BYTES:]))
            _add_messages(messages, batch, records)
    except _UnreadableError as fault:
        count = max(batch.records_count, 0)
        messages = [_lost(batch.last_offset, count, f"{fault}, and was passed over")]
    except (ValueError, IndexError):
        cause = "has a malformed record, and was read only up to it"
        messages.append(_lost(batch.last_offset, None, cause))
    if batch.is_control_batch:
        transactions.end(batch, messages)
        messages = []
    return Unpacked(messages, batch.next_offset, batch.leader_epoch, len(records))


def _legacy(batch: Any, raw: memoryview) -> Unpacked:
    """The format before Kafka 0.11, in which a compressed message wraps the others."""
    last, size = int.from_bytes(raw[:_LENGTH_AT], signed=True), len(raw)
    try:
        if batch.compression_type:
            key_at = batch.KEY_OFFSET_V1 if batch.magic else batch.KEY_OFFSET_V0
            wrapped = bytes(raw[key_at + batch.KEY_LENGTH + batch.VALUE_LENGTH :])
            size = len(_inflated(batch.compression_type, wrapped))
        messages = [Message(it.offset, it.timestamp or -1, it.key, it.value) for it in batch]
    except Exception as error:
        messages = [_lost(last, None, f"{words.first_line(error)}, and was passed over")]
    return Unpacked(messages, last + 1, -1, size)


def _damaged(batch: Any, offset: int) -> Unpacked:
    """The header's record count is trusted only if its last offset agrees."""
    count = None
    if batch and batch.magic == 2 and batch.records_count == batch.last_offset_delta + 1:
        offset, count = max(offset, batch.last_offset), batch.records_count
    fault = "fails its checksum" if batch else "has a damaged header"
    return Unpacked([_lost(offset, count, f"{fault}, and was passed over")], offset + 1, -1, 0)


def _lost(offset: int, count: int | None, fault: str) -> Message:
    return Message(offset, -1, None, Lost.of(count, f"a batch {fault}"))


class _UnreadableError(Exception):
    pass


def _inflated(codec: int, data: bytes) -> bytes:
    try:
        return inflated(codec, data, limits.KAFKA_BATCH_BYTES) if codec and data else data
    except TooLargeError:
        raise _UnreadableError(_TOO_LARGE) from None
    except Exception as error:  # each codec has its own
        raise _UnreadableError(f"cannot be inflated ({words.first_line(error)})") from None


def _add_messages(messages: list[Message], batch: Any, data: bytes) -> None:
    """A consumer spends most of its time here. kafka-python's loop takes five times as long."""
    at, base, first_time = 0, batch.base_offset, batch.first_timestamp
    appended = batch.max_timestamp if batch.timestamp_type else None
    for _ in range(batch.records_count):
        length, at = _number(data, at)
        end = at + length
        time_delta, at = _number(data, at + 1)
        offset_delta, at = _number(data, at)
        if data[at] == _ABSENT:
            key, at = None, at + 1
        else:
            key, at = _bytes(data, at)
        value, at = _bytes(data, at)
        # Headers are not read, so it is enough that they begin within the record.
        if at >= end or (not data[at] and at + 1 != end):
            raise ValueError("its length is wrong")
        written = first_time + time_delta if appended is None else appended
        messages.append(Message(base + offset_delta, written, key, value))
        at = end
    if at != len(data):
        raise ValueError("its count is wrong")


def _number(data: bytes, at: int) -> tuple[int, int]:
    """A zigzag varint, and where it ends. Nearly all are positive, and of one or two bytes."""
    low = data[at]
    if not low & 0b1000_0001:
        return low >> 1, at + 1
    if not low & 1 and (high := data[at + 1]) < 128:
        return (low & 127) >> 1 | high << 6, at + 2
    return decode_varint(data, at)  # type: ignore[no-any-return]


def _bytes(data: bytes, at: int) -> tuple[bytes | None, int]:
    length, at = _number(data, at)
    return (None, at) if length < 0 else (data[at : at + length], at + length)
