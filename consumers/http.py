"""The body of a POST, as one batch."""

import gzip
import io
import zlib

from runwatch.consumers.decoding import Decoder, reject
from runwatch.consumers.formats import otlp
from runwatch.consumers.formats.base import MALFORMED, explained
from runwatch.consumers.formats.inspect_archive import ZIP_MAGIC
from runwatch.consumers.formats.native import parse_document
from runwatch.consumers.framing import as_utf8, framer_for
from runwatch.consumers.importing import GZIP_MAGIC
from runwatch.events import limits
from runwatch.store.batch import Batch

TOO_LARGE = (
    f"the request is larger than the limit of {limits.REQUEST_BYTES // limits.MEGABYTE} MB once "
    "inflated; nothing was stored, so send it in parts"
)


class RefusedError(Exception):
    """Nothing of the request was stored."""

    def __init__(self, status: int, reason: str) -> None:
        super().__init__(reason)
        self.status = status


def decode_request(body: bytes, encoding: str, decoder: Decoder) -> Batch:
    body = as_utf8(_inflated(body, encoding.strip().lower()))
    if body.startswith(ZIP_MAGIC):
        raise RefusedError(415, "this is a zip file; send an Inspect log with runwatch import")
    batch, end = decoder.new_batch(awaited=True), 0
    framer = framer_for(body[:1_024], decoder.stream.delimiter())
    # In slices, so that a body of millions of tiny records is refused before they fill memory.
    while end < len(body):
        end += limits.MEGABYTE
        records = framer.split(body[framer.offset : end], final=end >= len(body))
        if batch.records + len(records) > limits.REQUEST_RECORDS:
            raise RefusedError(
                413,
                f"the request has over {limits.REQUEST_RECORDS:,} records; nothing was stored, "
                "so send it in parts",
            )
        for record in records:
            decoder.add(batch, record.raw, None, "", record)
    return batch


def decode_traces(body: bytes, encoding: str, decoder: Decoder, *, protobuf: bool) -> Batch:
    """The body of a POST to /v1/traces. A span that cannot be read is a reject."""
    body, batch = _inflated(body, encoding.strip().lower()), decoder.new_batch(awaited=True)
    batch.bytes, context = len(body), decoder.context(batch)
    try:
        request = otlp.from_protobuf(body) if protobuf else parse_document(body)
        outcomes = otlp.FORMAT.read_object(request or {"resourceSpans": []}, context)
    except MALFORMED as problem:
        raise RefusedError(400, explained(problem)) from None
    if outcomes is None:
        raise RefusedError(400, "not an OTLP trace request: it has no resourceSpans")
    for outcome in outcomes:
        if cause := decoder.take(batch, outcome, otlp.FORMAT, context, None):
            reject(batch, "/v1/traces", cause, outcome, None)
    return batch


def _inflated(body: bytes, encoding: str) -> bytes:
    if encoding not in ("", "identity", "gzip", "x-gzip"):
        raise RefusedError(415, f"Content-Encoding {encoding[:40]!r} is not supported; use gzip")
    if "gzip" not in encoding and not body.startswith(GZIP_MAGIC):
        return body
    try:
        inflated = gzip.GzipFile(fileobj=io.BytesIO(body)).read(limits.REQUEST_BYTES + 1)
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise RefusedError(
            400, f"the body is not valid gzip ({error}); nothing was stored"
        ) from None
    if len(inflated) > limits.REQUEST_BYTES:
        raise RefusedError(413, TOO_LARGE)
    return inflated
