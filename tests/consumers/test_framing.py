import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runwatch.consumers.decoder import Decoder
from runwatch.consumers.framer import Framer, split_whole
from runwatch.events import limits
from runwatch.policy.model import SourceSettings
from tests.support.events import action

OBJECTS = [{"n": 1, "text": 'a "}, {" b\\'}, {"n": 2, "list": [{"a": 1}, {"b": [2]}]}, {"n": 3}]
LINES = "\n".join(map(json.dumps, OBJECTS))
LAYOUTS = {
    "lines": LINES.encode(),
    "windows": b"\xef\xbb\xbf" + LINES.replace("\n", "\r\n\r\n  \r\n").encode() + b"\r\n",
    "array": json.dumps(OBJECTS).encode(),
    "indented array": json.dumps(OBJECTS, indent=2).encode(),
    "indented objects": "\n".join(json.dumps(each, indent=2) for each in OBJECTS).encode(),
    "array of lines": ("[\n" + LINES.replace("\n", ",\n") + "\n]\n").encode(),
    "run together": LINES.replace("\n", "").encode() + b"\n",
}


def in_pieces(data, size):
    framer, records = Framer(), []
    for end in range(size, len(data) + size, size):
        records += framer.split(data[framer.offset : end], final=end >= len(data))
    return records


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("size", [1, 7, 10_000])
def test_every_layout_gives_the_same_records_however_it_arrives(layout, size):
    assert [json.loads(record.raw) for record in in_pieces(LAYOUTS[layout], size)] == OBJECTS


@pytest.mark.parametrize(
    "broken",
    [b'{"a": "cut', b'{"a": 1,', b'{"a": [', b"{", b"[INFO] up", b"[1, 2]", b"}", b"\xff\x00"],
)
def test_a_broken_line_is_one_record_and_spares_its_neighbours(broken):
    records = split_whole(b'{"n":1}\n' + broken + b'\n{"n":2}\n')
    assert [(r.line, r.raw) for r in records] == [(1, b'{"n":1}'), (2, broken), (3, b'{"n":2}')]


def test_a_stray_item_in_an_array_spares_its_neighbours():
    records = split_whole(b'[7, {"n":1}, null, [1, 2], {"n":2}]')
    assert [r.raw for r in records] == [b"7", b'{"n":1}', b"null", b"[1, 2]", b'{"n":2}']


def test_an_over_long_line_is_one_record_and_is_not_held_whole():
    data = b'{"a":"' + b"x" * (3 * limits.RECORD_BYTES) + b'"}\n{"n":2}\n'
    long, following = in_pieces(data, limits.MEGABYTE)
    assert limits.RECORD_BYTES < len(long.raw) < 2 * limits.RECORD_BYTES
    assert (following.line, following.raw) == (2, b'{"n":2}')


@settings(max_examples=500)
@given(st.lists(st.sampled_from([*b'{}[]",:\\ \n\r1a\xff\0']), max_size=30).map(bytes))
def test_no_noise_raises_or_costs_a_neighbour(noise):
    good = json.dumps(action()).encode()
    decoder = Decoder(SourceSettings(name="feed"))
    batch = decoder.new_batch()
    decoder.add_chained(batch, split_whole(b"\n".join([good, noise, good])), "file", "")
    assert len(batch.events) == 2
