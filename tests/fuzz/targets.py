"""What must hold of any input. Each target takes bytes, and raises if it does not."""

import io
import json
from contextlib import suppress

import msgspec

from runwatch.consumers import pipe
from runwatch.consumers.decoder import Decoder
from runwatch.consumers.formats.support import json_parser
from runwatch.consumers.formats.support.detection import Stream
from runwatch.consumers.formats.support.zeek_fast_path import plain_row
from runwatch.consumers.http import RefusedError, decode_request, decode_traces
from runwatch.consumers.imports import DAMAGE, chunks_of, document_batches, is_document
from runwatch.consumers.lines import LineReader
from runwatch.events import times
from runwatch.events.fast_path import plain_event
from runwatch.events.validation import Origin, read_event
from runwatch.policy.model import SourceSettings
from tests.support.events import START, action

NOW = (START + 3_600) * times.SECOND
CANARIES = {"key": "rwc_7f3a9c1e5b2d"}
PLAIN = SourceSettings(name="feed")
MAPPED = SourceSettings(
    name="feed",
    only={"event.kind": "tool_call"},
    constants={"type": "action"},
    fields={"ts": "event.time", "run": "job", "tool": "call.name", "input": "call.args"},
    values={"tool": {"sh": "bash"}},
)
CUSTOM = SourceSettings(
    name="feed",
    logformat='%ts.%03tu %>a %Ss/%03>Hs %>st %rm %ru "%{User-Agent}>h"',
    timezone="Europe/Berlin",
    watch=("10.20.0.0/16", "namespace:evals"),
)


def file(data, settings=PLAIN):
    """In two pieces, with what a restart would keep of the first."""
    decoder = Decoder(settings, lambda: CANARIES)
    try:
        data = b"".join(chunks_of(io.BytesIO(data)))
    except DAMAGE:
        return []
    if is_document(data):
        return list(document_batches(data, [], "log", decoder))
    reader = LineReader(decoder, "log")
    first = reader.read(data[: len(data) // 2])
    decoder.stream = Stream.restored(decoder.stream.saved().encode().decode())
    last = reader.read(data[len(data) // 2 :], final=True)
    assert not reader.pending, "the end of the file was not read"
    return [first, last]


def mapped(data):
    return file(data, MAPPED)


def custom(data):
    return file(data, CUSTOM)


def request(data):
    with suppress(RefusedError):
        return [decode_request(data, "", Decoder(PLAIN))]
    return []


def protobuf(data):
    with suppress(RefusedError):
        return [decode_traces(data, "", Decoder(PLAIN), protobuf=True)]
    return []


def fast_paths(data):
    origin = Origin("feed")
    if quick := plain_event(data, origin, NOW):
        assert quick == read_event(json_parser.parse(data), origin, NOW), (
            "the native fast path differs"
        )
    decoder = Decoder(PLAIN)
    batch = decoder.new_batch()
    batch.received = NOW
    decoder.add(batch, data, None, "")
    if data.startswith(b"{") and (row := plain_row(data, origin, NOW, "feed", None)):
        assert [row] == batch.events, "the Zeek fast path differs"
    return [batch]


def command(data):
    text = data.decode(errors="replace")
    decoder = Decoder(PLAIN)
    batch = decoder.new_batch()
    for tool in ("bash", "python", "http_request"):
        decoder.add(batch, json.dumps(action(tool=tool, input=text, output=text)).encode(), "", "")
    assert not batch.rejects, f"an agent's text got its action rejected: {batch.rejects[0].reason}"
    return [batch]


TARGETS = {
    each.__name__: each for each in (file, mapped, custom, request, protobuf, fast_paths, command)
}


def piped(batch):
    """As it arrives from a decoding process."""
    return pipe.unpacked(
        msgspec.msgpack.encode(pipe.BatchMessage.of(batch)), pipe.BatchMessage
    ).batch("feed")


def store(timeline, batches):
    for batch, receipt in zip(batches, timeline.store.commit(batches), strict=True):
        assert receipt.accepted + receipt.duplicate == len(batch.events)
