"""Files that are read whole rather than by lines: an Inspect archive, or one large JSON value."""

import hashlib
import re
import tempfile
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import IO

from runwatch.consumers.compression import why_not_inflated
from runwatch.consumers.decoder import Decoder, guarded, reject
from runwatch.consumers.formats import inspect_log
from runwatch.consumers.formats.base import MALFORMED, Context, Format, Outcome, explained
from runwatch.consumers.formats.inspect_archive import ZIP_MAGIC, read_archive
from runwatch.consumers.formats.native import parse_document
from runwatch.events import limits
from runwatch.events.model import BadRecordError
from runwatch.store.batch import Batch

_BATCH_RECORDS = 2_000
_HEAD_BYTES = 4_096
_OPENS_DOCUMENT = re.compile(
    rb'\s*\{[^\[]*?"(?:eval"\s*:\s*\{|schema_version"\s*:\s*"ATIF'
    rb'|(?:resourceSpans|resource_spans|batches)"\s*:\s*\[)'
)
_NEXT_DOCUMENT = re.compile(rb"\}\s*\n\{")


def is_document(head: bytes) -> bool:
    """OTLP also comes as JSON lines, which are read as lines."""
    if head.startswith(ZIP_MAGIC) or why_not_inflated(head):
        return True
    opens = _OPENS_DOCUMENT.match(head[:_HEAD_BYTES])
    return opens is not None and b'"ts"' not in opens[0] and not _NEXT_DOCUMENT.search(head)


def document_batches(
    head: bytes, rest: Iterable[bytes], name: str, decoder: Decoder
) -> Iterator[Batch]:
    most = limits.ARCHIVE_BYTES if head.startswith(ZIP_MAGIC) else limits.DOCUMENT_BYTES
    with tempfile.TemporaryFile() as file:
        digest = hashlib.blake2s((decoder.settings.run or "").encode(), digest_size=16)
        for chunk in chain([head], rest):
            file.write(chunk)
            digest.update(chunk)
            if file.tell() > most:
                break
        batch = decoder.new_batch(awaited=True)
        context = decoder.context(batch)
        try:
            form, outcomes = _read(file, head, decoder, context)
        except MALFORMED as problem:
            reject(batch, name, explained(problem), head[:1_024], digest.hexdigest())
            yield batch
            return
        for number, outcome in enumerate(guarded(outcomes, head[:1_024])):
            key = f"{digest.hexdigest()} {number}"
            if cause := decoder.take(batch, outcome, form, context, key):
                reject(batch, name, cause, outcome, key)
            if batch.records >= _BATCH_RECORDS:
                full, batch = batch, decoder.new_batch(awaited=True)
                batch.harnesses = list(full.harnesses)
                # Text is what fills memory here, and the queue is bounded by it.
                full.bytes = full.records * limits.PATH_CHARS
                yield full
        yield batch


def _read(
    file: IO[bytes], head: bytes, decoder: Decoder, context: Context
) -> tuple[Format, Iterable[Outcome]]:
    size = file.tell()
    file.seek(0)
    if reason := why_not_inflated(head):
        raise BadRecordError(reason)
    if head.startswith(ZIP_MAGIC):
        if size > limits.ARCHIVE_BYTES:
            raise BadRecordError(f"the zip file is over {limits.ARCHIVE_BYTES // 1024**3} GB")
        if decoder.settings.format not in ("auto", "inspect"):
            raise BadRecordError(f"this is not {decoder.settings.format}, but a zip file")
        return inspect_log.FORMAT, read_archive(file, context)
    if size > limits.DOCUMENT_BYTES:
        raise BadRecordError(f"the file is {limits.TOO_LARGE_A_DOCUMENT}")
    try:
        return decoder.read_document(parse_document(file.read()), context)
    except MemoryError:
        raise BadRecordError(f"the file is {limits.BEYOND_MEMORY}") from None
