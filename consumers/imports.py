"""Store a whole file, from disk, standard input or an upload."""

import codecs
import gzip
import io
import zlib
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future
from itertools import chain
from typing import IO, Any

from runwatch.consumers.decoder import Decoder
from runwatch.consumers.documents import document_batches, is_document
from runwatch.consumers.formats.detection import Stream
from runwatch.consumers.formats.inspect_archive import ZIP_MAGIC
from runwatch.consumers.framer import is_utf16
from runwatch.consumers.lines import LineReader, UnreadableError, line_batches
from runwatch.events.limits import MEGABYTE
from runwatch.store.batch import Receipt, Reject
from runwatch.store.inbox import Inbox

GZIP_MAGIC = b"\x1f\x8b"
_BATCH_BYTES = 2 * MEGABYTE
DAMAGE = (EOFError, zlib.error, gzip.BadGzipFile)


def import_stream(stream: io.RawIOBase, name: str, decoder: Decoder, inbox: Inbox) -> Receipt:
    """Returns once all is committed. A damaged archive keeps its good part, and adds a reject."""
    total, decoder.stream = Receipt(), Stream()
    waiting: deque[Future[Receipt]] = deque()
    chunks = chunks_of(stream)
    try:
        head = next(chunks, b"")
        if is_document(head):
            batches = document_batches(head, chunks, name, decoder)
        else:
            batches = line_batches(chain([head], chunks), LineReader(decoder, name))
        for batch in batches:
            inbox.put(batch)
            waiting.append(batch.stored)
            while waiting and waiting[0].done():
                total.add(waiting.popleft().result())
    except DAMAGE as error:
        total.complete, batch = False, decoder.new_batch(awaited=True)
        damage = f"the gzip data is damaged, and nothing after it was read: {error}"
        if isinstance(error, UnreadableError):
            damage = f"nothing more was read: {error}"
        batch.rejects.append(Reject(name, damage, "", f"{name} {damage}"))
        inbox.put(batch)
        waiting.append(batch.stored)
    for stored in waiting:
        total.add(stored.result())
    return total


def chunks_of(stream: Any) -> Iterator[bytes]:
    """A file's content, inflated and as UTF-8."""
    buffered = io.BufferedReader(stream, MEGABYTE)
    content: io.BufferedIOBase | IO[bytes] = buffered
    if buffered.peek(2)[:2] == GZIP_MAGIC:
        content = gzip.GzipFile(fileobj=buffered)
    wide: codecs.IncrementalDecoder | None = None
    old_mac = False
    for index, chunk in enumerate(_gathered(content)):
        if index == 0 and is_utf16(chunk):
            wide = codecs.getincrementaldecoder("utf-16")("replace")
        if text := wide.decode(chunk).encode() if wide else chunk:
            old_mac = _ends_lines_with_return(text) if index == 0 else old_mac
            yield text.replace(b"\r", b"\n") if old_mac else text


def _ends_lines_with_return(head: bytes) -> bool:
    """As Excel's "CSV (Macintosh)" does. In one line of JSON, a return is an agent's text."""
    if b"\n" in head or b"\r" not in head or head.startswith(ZIP_MAGIC):
        return False
    return not head.startswith(b"{") or head.startswith(b"{\r") or b"}\r{" in head


def _gathered(content: io.BufferedIOBase | IO[bytes]) -> Iterator[bytes]:
    """Small reads, because one that meets damage loses all that it had inflated."""
    gathered = bytearray()
    try:
        while piece := content.read1(65_536):  # type: ignore[union-attr]
            gathered += piece
            if len(gathered) >= _BATCH_BYTES:
                yield bytes(gathered)
                gathered.clear()
    except DAMAGE:
        yield bytes(gathered)
        raise
    yield bytes(gathered)
