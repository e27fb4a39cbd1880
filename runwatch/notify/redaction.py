"""Take tokens and secrets out of text that is about to be shown, or to leave the machine."""

import base64
import re
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import unquote

from runwatch.events.canaries import MASK, without_canaries
from runwatch.notify.secret_patterns import without_secrets

REDACTED = "(redacted)"
# A title may hold only part of a token. This many of its characters in a row are taken for it.
TELLING = 12

# Longer than the ids that harnesses give their samples, which a notification must name.
_OPAQUE = re.compile(r"[A-Za-z0-9+]{24,}={0,2}|[A-Za-z0-9+/]{40,}={0,2}")
_MIXED = re.compile(r"\d[A-Za-z]+\d")
# From fine to coarse, so that as little as possible goes with a token.
_PIECES = tuple(map(re.compile, (r"[^\s./:@?&=,;'\"]+", r"\S+", r"(?s).+")))
_SEPARATORS = re.compile(r"[^a-z0-9]+")


class Redactor:
    def __init__(self, tokens: Iterable[str]) -> None:
        self._tokens = [token for token in tokens if token]
        spellings = {_bare(form) for token in self._tokens for form in _forms(token)}
        self._parts = {
            spelling[at : at + TELLING]
            for spelling in spellings
            # What is left of a token of mostly punctuation would match ordinary words.
            if len(spelling) >= TELLING // 2
            for at in range(max(1, len(spelling) - TELLING + 1))
        }
        self._lengths = {len(part) for part in self._parts}

    def __call__(self, text: str) -> str:
        """For a notification, which also loses whatever merely looks random."""
        text = self.masked(unicodedata.normalize("NFKC", text))
        return _OPAQUE.sub(lambda m: REDACTED if _MIXED.search(m[0]) else m[0], text)

    def masked(self, text: str) -> str:
        """For the screen and exports, where a hash or an encoded name is evidence."""
        text = without_canaries(text, self._tokens).replace(MASK, REDACTED)
        for pieces in _PIECES if self._holds_part(text) else ():
            text = pieces.sub(lambda m: REDACTED if self._holds_part(m[0]) else m[0], text)
        return without_secrets(text, REDACTED)

    def throughout(self, value: Any) -> Any:
        """Every text in a JSON value, masked."""
        if isinstance(value, dict):
            return {key: self.throughout(each) for key, each in value.items()}
        if isinstance(value, list):
            return [self.throughout(each) for each in value]
        return self.masked(value) if isinstance(value, str) else value

    def _holds_part(self, text: str) -> bool:
        return any(
            bare[at : at + length] in self._parts
            for bare in {_bare(text), _bare(unquote(unquote(text)))}
            for length in self._lengths
            for at in range(len(bare) - length + 1)
        )


def _bare(text: str) -> str:
    """Without case or separators, which a host name would change."""
    return _SEPARATORS.sub("", text.lower())


def _forms(token: str) -> Iterator[str]:
    yield token
    with suppress(UnicodeError):
        raw = token.encode()
        yield raw.hex()
        yield base64.b32encode(raw).decode()
        # Base64 spells a token in three ways, by where in the encoded text it starts.
        for skipped in range(3):
            whole = raw[skipped:]
            yield base64.b64encode(whole[: len(whole) // 3 * 3]).decode()
