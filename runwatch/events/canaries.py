"""Find planted tokens, in the encodings that a shell or a URL would put them in.

Each encoding of a token has a needle and a pattern. The needle is only its letters and digits, and
is searched for in a text that is reduced in the same way. Only if it is found does the slower,
exact pattern run. A token is not found once it is compressed, encrypted, reversed, encoded in
base64 twice, or split between events or between the rows of a hex dump.
"""

import re
import string
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import unquote_to_bytes

MASK = "[canary]"

_BASE64 = string.ascii_uppercase + string.ascii_lowercase + string.digits + "+/"
_BASE32 = string.ascii_uppercase + "234567"
_ALSO_WRITTEN = {"+": "+-", "/": "/_"}
_LOWER = bytes(range(256)).lower()
_NOT_ALPHANUMERIC = bytes(c for c in range(256) if not bytes([c]).isalnum())
_ESCAPE = re.compile(rb"\\(?:[xX]|u00)([0-9a-fA-F]{2})|\\u[0-9a-fA-F]{4}")
_ESCAPED_BREAK = re.compile(rb"\\[nrt]")

_BREAK = r"\s|\\{1,4}[nrt]|%(?:25)?(?:0a|0d|20)"
_IN_PLAIN = r"""(?:\.|\\?["']\\?["']?)?"""
_IN_ENCODED = rf"""(?:{_BREAK}|[."',]|\\"){{0,24}}+"""
_IN_HEX = rf"""(?:{_BREAK}|[.:,;"'_-]|\\"|%(?:25)?(?:3a|2c)){{0,24}}+"""


class _Spelling(NamedTuple):
    needle: bytes
    # Compiled only once the needle is found: that takes far longer than a search.
    pattern: str


def canaries_in(text: str, tokens: Mapping[str, str]) -> list[str]:
    """The names of the planted tokens that a text holds."""
    reduced = _reduced(text.encode(errors="replace"))
    return [
        name
        for name, token in tokens.items()
        if any(pattern.search(text) for pattern in _likely(token, reduced))
    ]


def may_hold(raw: bytes, tokens: Mapping[str, str]) -> bool:
    """Never false where `canaries_in` would find something in a part of the text."""
    reduced = _reduced(raw)
    for token in tokens.values():
        for needle, _ in _spellings(token):
            if reduced.find(needle) >= 0:
                return True
    return False


def without_canaries(text: str, tokens: Mapping[str, str] | Iterable[str]) -> str:
    """The text with every spelling that `canaries_in` finds masked."""
    reduced = _reduced(text.encode(errors="replace"))
    spans = sorted(
        found.span()
        for token in (tokens.values() if isinstance(tokens, Mapping) else tokens)
        for pattern in _likely(token, reduced)
        for found in pattern.finditer(text)
    )
    parts, done = [], 0
    for start, end in spans:
        if start >= done:
            parts += [text[done:start], MASK]
        done = max(done, end)
    return "".join(parts) + text[done:]


def _reduced(raw: bytes) -> bytes:
    """Every stage of decoding is kept, since what looks like an escape may be the token's start."""
    stages = [raw]
    while len(stages) < 4 and (decoded := _unquoted(stages[-1])) != stages[-1]:
        stages.append(decoded)
    if raw.find(b"\\") >= 0:
        unescaped = _ESCAPE.sub(lambda found: bytes([int(found[1] or b"0", 16)]), stages[-1])
        stages += [unescaped, _ESCAPED_BREAK.sub(b"", unescaped)]
    return b"".join(stages).translate(_LOWER, _NOT_ALPHANUMERIC)


def _unquoted(raw: bytes) -> bytes:
    return unquote_to_bytes(raw) if raw.find(b"%") >= 0 else raw


def _likely(token: str, reduced: bytes) -> Iterator[re.Pattern[str]]:
    return (_compiled(pattern) for needle, pattern in _spellings(token) if needle in reduced)


@lru_cache(maxsize=1_024)
def _compiled(pattern: str) -> re.Pattern[str]:
    # A host name loses its case.
    return re.compile(pattern, re.IGNORECASE | re.ASCII)


@lru_cache(maxsize=4_096)
def _spellings(token: str) -> tuple[_Spelling, ...]:
    raw = token.encode(errors="replace")
    if not raw:
        return ()
    pairs = [f"{byte:02x}" for byte in raw]
    plain = _IN_PLAIN.join(_any_of(" +" if letter == " " else letter) for letter in token)
    return (
        _Spelling(_needle(token), plain),
        _Spelling(_needle(raw.hex()), _IN_HEX.join(raw.hex())),
        _Spelling(_needle("0x".join(pairs)), f"{_IN_HEX}0x".join(pairs)),
        *(_encoded(raw, _BASE64, before) for before in range(3)),
        *(_encoded(raw, _BASE32, before) for before in range(5)),
    )


def _encoded(raw: bytes, alphabet: str, before: int) -> _Spelling:
    """The token as it is encoded with so many bytes before it in the same block."""
    width = len(alphabet).bit_length() - 1
    bits = "." * (8 * before % width) + "".join(f"{byte:08b}" for byte in raw)
    # A letter at either end shares its bits with the neighbours, and so has several values.
    choices = [
        _letters(bits[at : at + width].ljust(width, "."), alphabet)
        for at in range(0, len(bits), width)
    ]
    written = ("".join(_ALSO_WRITTEN.get(c, c) for c in letters) for letters in choices)
    certain = "".join(letters for letters in choices if len(letters) == 1)
    return _Spelling(_needle(certain), _IN_ENCODED.join(map(_any_of, written)))


@lru_cache(maxsize=512)
def _letters(bits: str, alphabet: str) -> str:
    fits = re.compile(bits).fullmatch
    return "".join(c for value, c in enumerate(alphabet) if fits(f"{value:0{len(bits)}b}"))


def _needle(text: str) -> bytes:
    return text.encode(errors="replace").translate(_LOWER, _NOT_ALPHANUMERIC)


@lru_cache(maxsize=1_024)
def _any_of(letters: str) -> str:
    return f"(?:{'|'.join(form for letter in letters for form in _forms(letter))})"


def _forms(letter: str) -> Iterator[str]:
    raw = letter.encode(errors="replace")
    units = letter.encode("utf-16-be", errors="replace").hex(" ", 2).split()
    yield "".join(f"%(?:25){{0,2}}{_digit(byte >> 4)}{_digit(byte & 15)}" for byte in raw)
    yield "".join(rf"\\{{1,4}}x{byte:02x}" for byte in raw)
    yield "".join(rf"\\{{1,4}}u{unit}" for unit in units)
    if letter in "\n\r\t":
        yield r"\\{1,4}[nrt]"
    yield (r"\\{0,7}" if letter in "\"'/\\" else "") + re.escape(letter)


def _digit(value: int) -> str:
    """A second encoding of every byte encodes the first one's digits too."""
    return f"(?:{value}|%3{value})" if value < 10 else f"(?:{value:x}|%[46]{value - 9})"
