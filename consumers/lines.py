"""Decode a file's records, chunk by chunk. A long file is decoded by a process of its own.

On a thread, decoding would hold the GIL against the writer, and slow both down.
"""

import sys
from collections.abc import Generator, Iterator
from contextlib import closing
from itertools import islice
from typing import Any

import msgspec
from msgspec import Struct

from runwatch.consumers import pipe
from runwatch.consumers.decoder import NOT_KEPT, Decoder
from runwatch.consumers.formats.support.detection import Stream
from runwatch.consumers.framer import Framer
from runwatch.consumers.pipe import BatchMessage
from runwatch.events import limits
from runwatch.policy.model import as_json, from_mapping
from runwatch.store.batch import Batch

# The process starts while these are being stored. A file no longer than this needs none.
CHUNKS_IN_THREAD = 1
# About 2 GB. It is generous, so that one huge line cannot hide the events that follow it.
MOST_EMPTY_CHUNKS = 1_024


class LineReader:
    def __init__(self, decoder: Decoder, name: str) -> None:
        self.decoder = decoder
        self.name = name
        self.framer = Framer()
        self.chain = ""
        self.pending = b""

    def read(self, chunk: bytes, *, final: bool = False) -> Batch:
        batch, data, start = (
            self.decoder.new_batch(awaited=True),
            self.pending + chunk,
            self.framer.offset,
        )
        records = self.framer.split(data, final=final)
        self.chain = self.decoder.add_chained(batch, records, self.name, self.chain)
        self.pending = data[self.framer.offset - start :]
        return batch


class _ReaderState(Struct):
    """All that the child process needs to go on where a LineReader stopped."""

    settings: dict[str, Any]
    canaries: dict[str, str]
    written: int | None
    stream: bytes
    name: str
    framer: Framer
    chain: str
    pending: bytes


class UnreadableError(EOFError):
    """Reading stopped before the end of the file."""


def line_batches(chunks: Iterator[bytes], reader: LineReader) -> Iterator[Batch]:
    """A megabyte of gzip can hold a gigabyte of garbage, so reading stops after too much of it."""
    rejected = empty = 0
    with closing(_decoded(chunks, reader)) as batches:
        for batch in batches:
            yield batch
            if batch.events or batch.skipped.keys() - {NOT_KEPT}:
                rejected = empty = 0
                continue
            rejected += len(batch.rejects) + batch.skipped[NOT_KEPT]
            empty = 0 if batch.rejects and batch.bytes < limits.RECORD_BYTES else empty + 1
            if rejected > limits.REQUEST_RECORDS:
                raise UnreadableError(f"over {limits.REQUEST_RECORDS:,} records in a row are bad")
            if empty > MOST_EMPTY_CHUNKS:
                raise UnreadableError("gigabytes in a row hold no record")


def _decoded(chunks: Iterator[bytes], reader: LineReader) -> Generator[Batch, None, None]:
    for chunk in islice(chunks, CHUNKS_IN_THREAD):
        yield reader.read(chunk)
    following = next(chunks, None)
    if following is None:
        yield reader.read(b"", final=True)
    else:
        yield from _from_process(following, chunks, reader)


def _from_process(first: bytes, chunks: Iterator[bytes], reader: LineReader) -> Iterator[Batch]:
    decoder = reader.decoder
    state = _ReaderState(
        msgspec.json.decode(as_json(decoder.settings)), dict(decoder.canaries()), decoder.written,
        decoder.stream.saved().encode(), reader.name, reader.framer, reader.chain, reader.pending,
    )  # fmt: skip
    with pipe.spawn(__name__) as process:
        assert process.stdin and process.stdout
        try:
            pipe.send(process.stdin, state)
            pipe.send(process.stdin, first)
            ended = False
            while not ended:
                try:
                    following, failure = next(chunks, b""), None
                except Exception as error:
                    following, failure = None, error
                ended, first = not first, following or b""
                frame = pipe.receive_frame(process.stdout)
                if frame is None:
                    raise ChildProcessError("the decoding process ended")
                # It has its next chunk to work on before this one is unpacked.
                if following is not None and not ended:
                    pipe.send(process.stdin, following)
                yield pipe.unpacked(frame, BatchMessage).batch(decoder.settings.name, awaited=True)
                if failure:
                    raise failure
        finally:
            process.kill()


def _serve(state: _ReaderState) -> Iterator[BatchMessage]:
    [settings] = from_mapping({"source": [state.settings]}).sources
    decoder = Decoder(settings, lambda: state.canaries)
    decoder.written, decoder.stream = state.written, Stream.restored(state.stream.decode())
    reader = LineReader(decoder, state.name)
    reader.framer, reader.chain, reader.pending = state.framer, state.chain, state.pending
    while (chunk := pipe.receive(sys.stdin.buffer, bytes)) is not None:
        yield BatchMessage.of(reader.read(chunk, final=not chunk))


if __name__ == "__main__":
    pipe.serve(_ReaderState, _serve)
