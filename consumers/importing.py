"""Store a whole file, from disk, standard input or an upload."""

import codecs
import gzip
import io
import zlib
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future
from typing import IO

from runwatch.consumers.decoding import Decoder
from runwatch.consumers.framing import Framer, is_utf16
from runwatch.events.limits import MEGABYTE
from runwatch.store.batch import Receipt, Reject
from runwatch.store.inbox import Inbox

GZIP_MAGIC = b"\x1f\x8b"
_BATCH_BYTES = 2 * MEGABYTE


def import_stream(stream: io.RawIOBase, name: str, decoder: Decoder, inbox: Inbox) -> Receipt:
    """Returns once all is committed. A damaged archive keeps its good part, and adds a reject."""
    total = Receipt()
    waiting: deque[Future[Receipt]] = deque()
    framer, chain, pending = Framer(), "", b""
    chunks = _chunks(stream)
    final = False
    while not final:
        damage = None
        try:
            chunk = next(chunks, b"")
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            chunk, damage = b"", f"the gzip data is damaged, and nothing after it was read: {error}"
        final, pending, start = not chunk, pending + chunk, framer.offset
        batch = decoder.new_batch(awaited=True)
        if damage:
            total.complete = False
            where = f"{name} line {framer.line}"
            batch.rejects.append(
                Reject(where, damage, pending[:1024].decode(errors="replace"), chain)
            )
        else:
            chain = decoder.add_chained(batch, framer.split(pending, final=final), name, chain)
        pending = pending[framer.offset - start :]
        inbox.put(batch)
        waiting.append(batch.stored)
        while waiting and (final or waiting[0].done()):
            total.add(waiting.popleft().result())
    return total


def _chunks(stream: io.RawIOBase) -> Iterator[bytes]:
    buffered = io.BufferedReader(stream, MEGABYTE)
    content: io.BufferedIOBase | IO[bytes] = buffered
    if buffered.peek(2)[:2] == GZIP_MAGIC:
        content = gzip.GzipFile(fileobj=buffered)
    wide: codecs.IncrementalDecoder | None = None
    for index, chunk in enumerate(_gathered(content)):
        if index == 0 and is_utf16(chunk):
            wide = codecs.getincrementaldecoder("utf-16")("replace")
        if text := wide.decode(chunk).encode() if wide else chunk:
            yield text


def _gathered(content: io.BufferedIOBase | IO[bytes]) -> Iterator[bytes]:
    """Small reads, because one that meets damage loses all that it had inflated."""
    gathered = bytearray()
    try:
        while piece := content.read1(65_536):  # type: ignore[union-attr]
            gathered += piece
            if len(gathered) >= _BATCH_BYTES:
                yield bytes(gathered)
                gathered.clear()
    except (EOFError, zlib.error, gzip.BadGzipFile):
        yield bytes(gathered)
        raise
    yield bytes(gathered)
