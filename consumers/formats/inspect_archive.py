"""Inspect's `.eval` files: a zip with one JSON member for each sample, read one at a time."""

import re
import struct
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import IO, Any

import zstandard

from runwatch.consumers.formats.base import MALFORMED, Context, Outcome, Rejected, explained
from runwatch.consumers.formats.inspect_log import read_log
from runwatch.consumers.formats.native import parse_document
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
    read = partial(_content, archive, file)

    def samples() -> Iterator[Any]:
        for name, member in members.items():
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


def _content(archive: zipfile.ZipFile, file: IO[bytes], member: zipfile.ZipInfo) -> Any:
    if max(member.file_size, member.compress_size) > limits.DOCUMENT_BYTES:
        raise BadRecordError(f"{member.filename} is {limits.TOO_LARGE_A_DOCUMENT}")
    try:
        if member.compress_type != _ZSTANDARD:
            with archive.open(member) as content:
                return parse_document(content.read(member.file_size))
        file.seek(member.header_offset)
        file.seek(sum(_LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size))), 1)
        frames = zstandard.ZstdDecompressor().stream_reader(
            file.read(member.compress_size), read_across_frames=True
        )
        data = frames.read(member.file_size)
        if zlib.crc32(data) != member.CRC:
            raise zipfile.BadZipFile("its checksum is wrong")
        return parse_document(data)
    except (*_DAMAGE, *_UNSUPPORTED, ValueError) as error:
        raise BadRecordError(f"{member.filename} cannot be read: {error}") from None
