"""Store a whole file, from disk, standard input or an upload."""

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
from runwatch.text import EncodingError, utf8_chunks
from runwatch.consumers.lines import LineReader, UnreadableError, line_batches
from runwatch.events.limits import MEGABYTE
from runwatch.store.batch import Receipt, Reject
from runwatch.store.inbox import Inbox

GZIP_MAGIC = b"\x1f\x8b"
_BATCH_BYTES = 2 * MEGABYTE
DAMAGE = (EOFError, zlib.error, gzip.BadGzipFile, EncodingError)


def describe_damage(error: Exception) -> str:
    is_gzip = not isinstance(error, UnreadableError | EncodingError)
    return f"the gzip data is damaged: {error}" if is_gzip else str(error)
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
        damage = f"nothing more was read: {describe_damage(error)}"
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
    return utf8_chunks(_gathered(content))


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
