"""Inspect's `.eval` files: a zip with one JSON member for each sample, read one at a time."""

import io
import re
import struct
import zipfile
import zlib
from collections.abc import Callable, Iterator
from typing import IO, Any

import zstandard

from runwatch.consumers.formats import MALFORMED, Context, Outcome, Rejected, explained
from runwatch.consumers.formats.inspect import read_log
from runwatch.consumers.formats.support.json_parser import parse_document
from runwatch.events import limits
from runwatch.events.model import BadRecordError

ZIP_MAGIC = b"PK\x03\x04"

_WHOLE_SAMPLE = re.compile(r"samples/.*_epoch_\d+\.json", re.DOTALL)
_SHELL = re.compile(r"samples/.*_epoch_\d+/sample\.json", re.DOTALL)
_ZSTANDARD = 93  # which zipfile reads only from Python 3.14
_LOCAL_HEADER = struct.Struct("<26xHH")
_DAMAGE = (zipfile.BadZipFile, zlib.error, zstandard.ZstdError, struct.error, EOFError, OSError)
_UNSUPPORTED = (NotImplementedError, RuntimeError)  # another compression, or a password


def read_archive(file: IO[bytes], context: Context) -> Iterator[Outcome]:
    try:
        archive = zipfile.ZipFile(file)
    except (*_DAMAGE, *_UNSUPPORTED) as error:
        raise BadRecordError(f"the zip file is damaged or unfinished: {error}") from None
    # A sample that was logged again has two members, and the later one counts.
    members = {member.filename: member for member in archive.infolist()}
    # The header is written when the eval ends, and the journal when it starts.
    header = members.get("header.json") or members.get("_journal/start.json")
    if header is None:
        raise BadRecordError("this zip file is not an Inspect log; unpack it, and import its files")
    damaged: list[Rejected] = []
    contents = _Contents(archive, file)
    read = contents.read

    def samples() -> Iterator[Any]:
        for name, member in members.items():
            contents.next_sample()
            try:
                if _WHOLE_SAMPLE.fullmatch(name):
                    yield read(member)
                elif _SHELL.fullmatch(name):
                    yield _assembled(name.removesuffix("sample.json"), members, read)
            except MALFORMED as problem:
                damaged.append(Rejected(explained(problem), name))

    yield from read_log(read(header), samples(), context)
    yield from damaged


def _assembled(
    folder: str, members: dict[str, zipfile.ZipInfo], read: Callable[[zipfile.ZipInfo], Any]
) -> Any:
    """A large sample is stored in chunks, each named by the index of its first item."""
    sample = read(members[f"{folder}sample.json"])
    if metadata := members.get(f"{folder}metadata.json"):
        sample["metadata"] = read(metadata)
    for sequence in ("events", "messages", "attachments"):
        sample[sequence] = items = list[Any]()
        while (chunk := members.get(f"{folder}{sequence}/{len(items)}.json")) and (
            more := read(chunk)
        ):
            items += more
    sample["attachments"] = {str(index): text for index, text in enumerate(sample["attachments"])}
    return sample


class _Contents:
    """Reads members, within limits that hold for the archive as a whole."""

    def __init__(self, archive: zipfile.ZipFile, file: IO[bytes]) -> None:
        self._archive, self._file = archive, file
        self._spare_bytes = limits.REQUEST_BYTES + limits.INFLATION * file.seek(0, io.SEEK_END)
        self._sample_bytes = 0

    def next_sample(self) -> None:
        self._sample_bytes = 0

    def read(self, member: zipfile.ZipInfo) -> Any:
        name = member.filename
        self._sample_bytes += max(member.file_size, member.compress_size)
        if self._sample_bytes > limits.DOCUMENT_BYTES:
            raise BadRecordError(f"{name} is {limits.TOO_LARGE_A_DOCUMENT}")
        if member.file_size > self._spare_bytes:
            raise BadRecordError(f"{name} inflates to over {limits.INFLATION:,} times the archive")
        self._spare_bytes -= member.file_size
        try:
            return parse_document(self._inflated(member))
        except MemoryError:
            raise BadRecordError(f"{name} is {limits.BEYOND_MEMORY}") from None
        except (*_DAMAGE, *_UNSUPPORTED, ValueError) as error:
            raise BadRecordError(f"{name} cannot be read: {error}") from None

    def _inflated(self, member: zipfile.ZipInfo) -> bytes:
        if member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            with self._archive.open(member) as content:
                return content.read(member.file_size)
        if member.compress_type != _ZSTANDARD:
            # zipfile inflates bzip2 and LZMA without a limit, whatever size is declared.
            raise NotImplementedError("its compression is neither deflate nor zstd")
        self._file.seek(member.header_offset)
        self._file.seek(sum(_LOCAL_HEADER.unpack(self._file.read(_LOCAL_HEADER.size))), 1)
        frames = zstandard.ZstdDecompressor().stream_reader(
            self._file.read(member.compress_size), read_across_frames=True
        )
        data = frames.read(member.file_size)
        if zlib.crc32(data) != member.CRC:
            raise zipfile.BadZipFile("its checksum is wrong")
        return data
