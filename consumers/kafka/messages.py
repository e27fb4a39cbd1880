"""Decode Kafka messages into a batch, with or without a schema registry's header."""

import re
import zlib
from collections.abc import Iterable

from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import DecodeError

from runwatch.consumers.decoder import Decoder, reject
from runwatch.consumers.framer import is_one_object, split_whole
from runwatch.consumers.kafka.batches import Message
from runwatch.events import limits
from runwatch.events.model import BadRecordError
from runwatch.store.batch import Batch
from runwatch.text import EncodingError, as_utf8

# A magic byte and the schema's id. Apicurio's id has 8 bytes, and Confluent's has 4.
# AWS Glue's has 16, after a byte that is 5 if the rest is deflated.
_REGISTRY_HEADER = re.compile(rb"\0{6}.{3}|\0.{4}|\x03[\0\x05].{16}", re.DOTALL)
_DEFLATED = b"\x03\x05"
_JSON = re.compile(rb'\s*(?:\{\s*["}]|\[\s*[{\]])')
_AVRO_STARTS = (b"\xc3\x01", b"Obj\x01")  # a single object, and a container file


def decode_messages(
    decoder: Decoder, stream: str, messages: Iterable[Message], batch: Batch
) -> None:
    add = decoder.add
    for message in messages:
        value, written = message.value or b"", message.timestamp
        where = f"{stream} offset {message.offset}"
        # With this key, a record read again (under a new source name, say) is stored once.
        key = f"{where} {written} {zlib.crc32(value)}"
        decoder.written = written * 1000 if written > 0 else None
        try:
            value = value if value[:1] == b"{" else _text_of(value)
        except (BadRecordError, EncodingError) as error:
            reject(batch, where, str(error), value, key)
            continue
        if is_one_object(value) and b"\n" not in value:
            add(batch, value, key, where)
        elif records := split_whole(value, decoder.stream.delimiter()):
            for index, record in enumerate(records):
                among = record if len(records) > 1 else None
                add(batch, record.raw, f"{key} {index}", where, among)
        else:
            batch.skipped["empty message"] += 1


def _text_of(value: bytes) -> bytes:
    if value.startswith(_AVRO_STARTS):
        raise _unreadable("Avro")
    if not (header := _REGISTRY_HEADER.match(value)):
        return as_utf8(value)
    payload = value[header.end() :]
    if value.startswith(_DEFLATED):
        payload = _inflated(payload)
    if _JSON.match(payload):
        return payload
    kind = "Protobuf" if _is_protobuf(payload) else "Avro"
    raise _unreadable(f"{kind} with a Schema Registry header")


def _inflated(payload: bytes) -> bytes:
    try:
        whole = zlib.decompressobj().decompress(payload, limits.RECORD_BYTES + 1)
    except zlib.error as error:
        raise BadRecordError(f"it has AWS Glue's header, but cannot be inflated: {error}") from None
    if len(whole) > limits.RECORD_BYTES:
        raise BadRecordError(limits.TOO_LONG)
    return whole


def _is_protobuf(payload: bytes) -> bool:
    """Only the registry knows for certain, but Avro seldom parses as Protobuf.

    The message's indexes come first: their count, doubled, and then a byte for each.
    """
    try:
        Empty.FromString(fields := payload[1 + payload[0] // 2 :])
    except (DecodeError, IndexError):
        return False
    return bool(fields)


def _unreadable(kind: str) -> BadRecordError:
    return BadRecordError(f"this is {kind}, which runwatch cannot read; produce JSON instead")
