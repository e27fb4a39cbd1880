import struct
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from kafka.record.default_records import DefaultRecordBatch, DefaultRecordBatchBuilder
from kafka.record.legacy_records import LegacyRecordBatchBuilder

from runwatch.consumers.framer import Lost
from runwatch.consumers.kafka.batches import unpacked
from tests.support.bombs import kafka_batch, sound_batch

CONTENT = st.none() | st.sampled_from([0, 1, 63, 64, 200, 8_191, 8_192]).map(b"x".__mul__)
RECORD = st.tuples(
    st.sampled_from([1, 1, 70, 9_000]),  # compaction leaves holes among the offsets
    st.sampled_from([0, 1, 64, 2**13, 2**40]).flatmap(lambda far: st.integers(-far, far)),
    CONTENT,
    CONTENT,
    st.sampled_from([[], [("trace", b"7f"), ("empty", None)]]),
)


def built(records):
    builder, offset = DefaultRecordBatchBuilder(2, 0, False, -1, -1, -1, 2**30), 0
    for step, later, key, value, headers in records:
        builder.append(offset, 2**41 + later, key, value, headers)
        offset += step
    return builder.build()


def parts(messages):
    return [(each.offset, each.timestamp, each.key, each.value) for each in messages]


def read(data, offset=0, aborted=(), damaged=None):
    batches = unpacked(bytes(data), offset, aborted, damaged)
    return [message for batch in batches for message in batch.messages]


def at(offset, batch):
    return struct.pack(">q", offset) + batch[8:]


@settings(max_examples=150)
@given(st.lists(RECORD, min_size=1, max_size=6), st.booleans())
def test_it_gives_what_kafka_python_does(records, timed_by_broker):
    raw = built(records)
    raw[22] |= DefaultRecordBatch.TIMESTAMP_TYPE_MASK * timed_by_broker
    assert parts(read(raw)) == parts(DefaultRecordBatch(raw))


def test_a_batch_whose_records_are_cut_or_too_long_ends_in_a_loss():
    records = sound_batch(*[b"value"] * 3)[61:]
    for body in (*(records[:length] for length in range(len(records))), records + b"\0"):
        *whole, last = read(kafka_batch(body, 3))
        assert {message.value for message in whole} <= {b"value"}
        assert (type(last.value), last.offset) == (Lost, 2)


def test_it_starts_at_the_offset_and_leaves_a_batch_that_the_broker_cut_short():
    data = sound_batch(b"a", b"b") + at(2, sound_batch(b"c")) + at(3, sound_batch(b"d"))[:-1]
    assert [message.value for message in read(data, 1)] == [b"b", b"c"]


def test_a_batch_that_fails_its_checksum_is_fetched_once_more():
    data, damaged = kafka_batch(sound_batch(b"a")[61:], checksum=7), {}
    assert read(data, damaged=damaged) == []
    assert [message.value.records for message in read(data, damaged=damaged)] == [1]


def test_only_an_abort_marker_ends_an_aborted_transaction():
    transactional, control = 0x10, 0x30

    def batch(offset, attributes, *values, key=None, producer=7):
        records = sound_batch(*values, key=key)[61:] if values else b""
        made = kafka_batch(records, len(values), attributes, last_delta=0, producer=producer)
        return at(offset, made)

    data = (
        batch(0, control)  # emptied by compaction
        + batch(1, transactional, b"void")
        + batch(2, transactional, b"another's", producer=8)
        + batch(3, control, b"", key=b"\0\0\0\0")
        + batch(4, transactional, b"kept")
        + batch(5, control, b"", key=b"\0\0\0\1")
    )
    aborted = [SimpleNamespace(first_offset=1, producer_id=7)]
    assert [message.value for message in read(data, 0, aborted, {})] == [b"another's", b"kept"]
    assert [*unpacked(data, 0, aborted, {})][-1].next_offset == 6


@pytest.mark.parametrize(("magic", "codec"), [(0, 0), (1, 0), (0, 1), (1, 1), (1, 2), (1, 3)])
def test_the_formats_before_kafka_0_11(magic, codec):
    builder = LegacyRecordBatchBuilder(magic, codec, 2**20)
    for offset, value in enumerate((b"a", b"b")):
        builder.append(offset, 5, None, value)
    data = at(1, builder.build()) if codec else builder.build()  # as the broker numbers a wrapper
    assert [(it.offset, it.value) for it in read(data, damaged={})] == [(0, b"a"), (1, b"b")]
