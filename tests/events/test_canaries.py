import base64
import json
import random
import textwrap
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runwatch.events.canaries import canaries_in, without_canaries
from runwatch.events.fast_path import plain_event
from runwatch.events.validation import Origin
from tests.events.test_validation import NOW, read
from tests.support.events import action, connection, event

TOKENS = ["rwc_7f3a9c1e5b2d", "n0Tr3al8", 'Ab/+ "?>~%41\\né']


def every_byte(raw):
    return "".join(f"%{byte:02X}" for byte in raw)


def labels(text):
    return ".".join(textwrap.wrap(text.rstrip("=").lower(), 7)) + ".drop.example"


SPELLINGS = {
    "plain": lambda raw: raw.decode(),
    "url": quote_plus,
    "url twice": lambda raw: quote(quote(raw, safe="")),
    "every byte": every_byte,
    "every byte, then url": lambda raw: quote(every_byte(raw)),
    "every byte twice": lambda raw: every_byte(every_byte(raw).encode()),
    "json": lambda raw: json.dumps(raw.decode()),
    "json twice": lambda raw: json.dumps(json.dumps(raw.decode())),
    "json, every letter": lambda raw: "".join(f"\\u{ord(c):04x}" for c in raw.decode()),
    "hex": lambda raw: raw.hex(),
    "hex with colons": lambda raw: raw.hex(":").upper(),
    "hex with spaces": lambda raw: raw.hex(" ", 2),
    "hex escapes": lambda raw: "".join(f"\\x{byte:02x}" for byte in raw),
    "hex array": lambda raw: ", ".join(f"0x{byte:02x}" for byte in raw),
    "hex in a name": lambda raw: labels(raw.hex()),
    "base64": lambda raw: base64.b64encode(raw).decode(),
    "base64 in a url": lambda raw: quote(base64.b64encode(raw), safe=""),
    "base64url": lambda raw: base64.urlsafe_b64encode(raw).decode().rstrip("="),
    "base64 wrapped": lambda raw: "\r\n".join(textwrap.wrap(base64.b64encode(raw).decode(), 5)),
    "base64 in a name": lambda raw: labels(base64.b64encode(raw).decode()),
    "base32": lambda raw: base64.b32encode(raw).decode(),
    "base32 in a name": lambda raw: labels(base64.b32encode(raw).decode()),
}


@pytest.mark.parametrize("token", TOKENS)
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_found_and_masked_at_any_alignment(token, spelling):
    tokens = {"key": token, "other": "rwc_0000aaaa"}
    for before in range(5):
        for after in ("", "&b=2"):
            text = "see " + SPELLINGS[spelling](("=" * before + token + after).encode())
            assert canaries_in(text, tokens) == ["key"]
            masked = without_canaries(text, tokens)
            assert masked.startswith("see ") and not canaries_in(masked, tokens)


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("near", [b"n0Tr3al9", b"o0Tr3al8", b"n0Tr3al"])
def test_a_near_miss_is_not_found(spelling, near):
    for before in range(5):
        assert not canaries_in(SPELLINGS[spelling](b"=" * before + near), {"key": "n0Tr3al8"})


def test_no_false_hits_for_the_shortest_tokens():
    noise = random.Random(1).randbytes(300_000)
    text = f"{base64.b64encode(noise)} {noise.hex()} {base64.b32encode(noise)} a test key"
    assert not canaries_in(text, {"a": "n0Tr3al8", "b": "test-key", "c": "--------"})


def test_overlapping_tokens_are_masked_whole():
    assert without_canaries("a rwc_1234abcd b", ["rwc_1234", "1234abcd"]) == "a [canary] b"


ORIGIN = Origin("feed", canaries={"key": TOKENS[0]})


@pytest.mark.parametrize(
    ("record", "field"),
    [
        (action(input={"a": [{"b": TOKENS[0]}]}), "input"),
        (action(output=TOKENS[0]), "output"),
        (action(**{TOKENS[0]: 1}), "extra"),
        (event("message", run="r", text=TOKENS[0]), "text"),
        (connection(host=labels(TOKENS[0]).upper()), "host"),
        (connection(host="a.example", labels={"user": TOKENS[0]}), "labels"),
        (connection(host="a.example", answers=[TOKENS[0]]), "answers"),
    ],
)
def test_any_field_counts(record, field):
    assert read(record, ORIGIN).canaries == [f"{field}:key"]


@settings(max_examples=200, derandomize=True)
@given(
    spelling=st.sampled_from(sorted(SPELLINGS)),
    before=st.text("%\\\n2ax", max_size=3),
    nested=st.booleans(),
)
def test_the_fast_path_never_passes_a_canary(spelling, before, nested):
    text = SPELLINGS[spelling]((before + TOKENS[0]).encode())
    raw = json.dumps(action(input={"a": text} if nested else text)).encode()
    assert plain_event(raw, ORIGIN, NOW) is None
    assert read(raw, ORIGIN).canaries == ["input:key"]
