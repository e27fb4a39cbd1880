import json
import zlib

import pytest
from opentelemetry.proto.common.v1.common_pb2 import InstrumentationScope

from runwatch.consumers.decoder import Decoder
from runwatch.consumers.kafka.batches import Message
from runwatch.consumers.kafka.messages import decode_messages
from runwatch.policy.model import SourceSettings
from tests.support.events import action

EVENT = json.dumps(action(input="ls")).encode()
PROTOBUF = InstrumentationScope(name="action", version="ls").SerializeToString()
# A record of the string "action", the long 1790000000 and a union's second branch, "ls".
AVRO = b"\x0caction\x80\xee\x89\xab\x0d\x02\x04ls"
GLUE_ID = bytes(range(16))


def confluent(schema_id):
    return b"\0" + schema_id.to_bytes(4)


def decoded(value):
    decoder = Decoder(SourceSettings(name="kafka"))
    decode_messages(decoder, "t[0]", [Message(0, 1, None, value)], batch := decoder.new_batch())
    return batch


@pytest.mark.parametrize(
    "value",
    [
        *(confluent(number) + EVENT for number in (0, 1, ord("\n"), ord("{"), 100_042, 2**31 - 1)),
        confluent(1) + json.dumps([action(input="ls")], indent=2).encode(),
        b"\0" + (7).to_bytes(8) + EVENT,
        b"\x03\0" + GLUE_ID + EVENT,
        b"\x03\x05" + GLUE_ID + zlib.compress(EVENT),
    ],
)
def test_json_is_read_through_a_schema_registrys_header(value):
    batch = decoded(value)
    assert ([event.input for event in batch.events], batch.rejects) == (["ls"], [])


@pytest.mark.parametrize(
    ("value", "reason"),
    [
        (confluent(7) + AVRO, "this is Avro with a Schema Registry header"),
        (confluent(7) + b"\0" + AVRO + b"\n\n", "this is Avro with"),
        (confluent(7) + b"\0" + PROTOBUF, "this is Protobuf with a Schema Registry header"),
        (confluent(7) + b"\x04\x02\x00" + PROTOBUF, "this is Protobuf with"),
        (b"\xc3\x01" + bytes(8) + AVRO, "this is Avro, which"),
        (b"Obj\x01\x04", "this is Avro, which"),
        (b"\x03\x05" + GLUE_ID + EVENT, "cannot be inflated"),
        (b"\x03\x05" + GLUE_ID + zlib.compress(b" " * 9_000_000), "limit of 8 MB"),
    ],
    ids=range(8),
)
def test_a_binary_message_is_one_reject_that_names_its_format(value, reason):
    [reject] = decoded(value).rejects
    assert reason in reject.reason
