"""Inflate data that is held whole, giving up as soon as it passes a limit."""

import zlib

_PIECE_BYTES = 16_384
# Each gzip member takes time to open, even if it is empty.
_MOST_MEMBERS = 100_000
_UNREAD_COMPRESSIONS = {
    b"\x28\xb5\x2f\xfd": "zstd",
    b"\xfd7zXZ\x00": "xz",
    b"\x04\x22\x4d\x18": "lz4",
    **{b"BZh%d1AY&SY" % level: "bzip2" for level in range(1, 10)},
}


class TooLargeError(Exception):
    pass


def gunzipped(data: bytes, most: int) -> bytes:
    """Raises zlib.error if it is damaged."""
    inflated, member, members = bytearray(), zlib.decompressobj(wbits=31), 1
    for start in range(0, len(data), _PIECE_BYTES):
        piece = data[start : start + _PIECE_BYTES]
        while piece := piece.lstrip(b"\0") if member.eof else piece:
            if member.eof:
                member, members = zlib.decompressobj(wbits=31), members + 1
            inflated += member.decompress(piece, most + 1 - len(inflated))
            if len(inflated) > most:
                raise TooLargeError
            if members > _MOST_MEMBERS:
                raise zlib.error(f"it has over {_MOST_MEMBERS:,} members")
            piece = member.unused_data
    if data and not member.eof:
        raise zlib.error("it is cut short")
    return bytes(inflated)


def why_not_inflated(head: bytes) -> str | None:
    """Read as lines, such data would become thousands of rejects that name no cause."""
    for magic, name in _UNREAD_COMPRESSIONS.items():
        if head.startswith(magic):
            return f"this is {name} data; unpack it first, or use gzip"
    return None
