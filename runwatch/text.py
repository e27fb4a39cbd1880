"""Bytes to text: UTF-8, unless a byte-order mark names another encoding."""

import io
from collections.abc import Iterable, Iterator

import webencodings  # type: ignore[import-untyped]

_CHUNK_BYTES = 1024 * 1024


class EncodingError(ValueError):
    """The message names the cause and the fix."""


def decode_text(content: bytes) -> str:
    """A file that a person edits, such as the policy, with universal newlines."""
    return io.StringIO("".join(_decode([content], "strict")), newline=None).read()


def utf8_chunks(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """A log as UTF-8. Invalid UTF-8 passes through, so that it affects only its own record."""
    for text in _decode(chunks, "surrogateescape"):
        yield text.encode(errors="surrogateescape")


def as_utf8(data: bytes) -> bytes:
    chunks = (data[at : at + _CHUNK_BYTES] for at in range(0, len(data), _CHUNK_BYTES))
    return b"".join(utf8_chunks(chunks))


def describe_decode_error(error: UnicodeDecodeError) -> str:
    byte, encoding = error.object[error.start], error.encoding.upper()
    return f"the byte 0x{byte:02X} is not valid {encoding}; save the file as UTF-8"


def _decode(chunks: Iterable[bytes], errors: str) -> Iterator[str]:
    try:
        yield from webencodings.iter_decode(chunks, "utf-8", errors)[0]
    except UnicodeDecodeError as error:
        raise EncodingError(describe_decode_error(error)) from None
