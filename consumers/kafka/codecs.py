"""Kafka's codecs, within a limit. kafka-python's own inflate whatever they are given."""

import io
from collections.abc import Iterator
from functools import partial

import lz4.frame  # type: ignore[import-untyped]
import snappy  # type: ignore[import-untyped]
import zstandard

from runwatch.consumers.compression import TooLargeError, gunzipped

_XERIAL_MAGIC = b"\x82SNAPPY\x00"
_XERIAL_HEADER_BYTES = 16
_PIECE_BYTES = 262_144


def inflated(codec: int, data: bytes, most: int) -> bytes:
    """Raises TooLargeError, or whatever the codec does for damaged data."""
    if codec not in _CODECS:
        raise ValueError(f"Kafka has no codec {codec}")
    return _CODECS[codec](data, most)


def _snappy(data: bytes, most: int) -> bytes:
    whole = bytearray()
    for block in _xerial_blocks(data) if data.startswith(_XERIAL_MAGIC) else [data]:
        if len(whole) + _snappy_length(block) > most:
            raise TooLargeError
        whole += snappy.decompress(block)
    return bytes(whole)


def _xerial_blocks(data: bytes) -> Iterator[bytes]:
    """As Java's producer frames them."""
    at = _XERIAL_HEADER_BYTES
    while at < len(data):
        start, at = at + 4, at + 4 + int.from_bytes(data[at : at + 4])
        yield data[start:at]


def _snappy_length(block: bytes) -> int:
    length = 0
    for place, byte in enumerate(block[:5]):
        length |= (byte & 0x7F) << 7 * place
        if byte < 0x80:
            break
    return length


def _lz4(data: bytes, most: int) -> bytes:
    frames = lz4.frame.LZ4FrameFile(io.BytesIO(data))
    return _gathered(iter(partial(frames.read, _PIECE_BYTES), b""), most)


def _zstd(data: bytes, most: int) -> bytes:
    frames = zstandard.ZstdDecompressor().stream_reader(data, read_across_frames=True)
    return _gathered(iter(partial(frames.read, _PIECE_BYTES), b""), most)


def _gathered(pieces: Iterator[bytes], most: int) -> bytes:
    whole = bytearray()
    for piece in pieces:
        whole += piece
        if len(whole) > most:
            raise TooLargeError
    return bytes(whole)


_CODECS = {1: gunzipped, 2: _snappy, 3: _lz4, 4: _zstd}
