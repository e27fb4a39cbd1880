"""Input that is small to send and huge to read, and a server with little memory to read it in."""

import gzip
import io
import json
import socket
import struct
import sys
import zipfile

import zstandard
from kafka.record.default_records import DefaultRecordBatchBuilder
from kafka.record.util import calc_crc32c

from runwatch.events.limits import MEGABYTE
from tests.support.logs import iso
from tests.support.processes import ROOT, TOKENS, Server

EVENTS, TRACES, IMPORT = "/api/v1/events", "/v1/traces", "/api/v1/import"
PROTOBUF = {"Content-Type": "application/x-protobuf"}
SPANS = b'{"resourceSpans":[{"scopeSpans":[{"spans":['
EVAL = {"eval": {"eval_id": "e", "task": "t", "created": iso()}}


def capped_server(folder, *arguments):
    command = (sys.executable, "-m", "tests.support.capped", "serve")
    # Arrow's own allocator sets aside a gigabyte that it never touches, which the cap would count.
    env = {**TOKENS, "PYTHONPATH": str(ROOT), "ARROW_DEFAULT_MEMORY_POOL": "system"}
    return Server(folder, *arguments, command=command, env=env)


def swollen(filler, megabytes, head=b"", tail=b"", pack=gzip.compress):
    """Members or frames may follow one another, so only one megabyte is ever compressed."""
    return pack(head) + pack(filler * (MEGABYTE // len(filler))) * megabytes + pack(tail)


def archive(packed, size, method=93, members=1):
    """An Inspect log whose samples are given already compressed, by default with zstd."""
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as made:
        made.writestr("header.json", json.dumps(EVAL))
        for number in range(members):
            made.writestr(member := zipfile.ZipInfo(f"samples/{number}_epoch_1.json"), packed)
            member.compress_type, member.file_size = method, size
    return buffer.getvalue()


def empty_spans(megabytes):
    """As protobuf, where each takes two bytes."""
    head, size = b"", megabytes * MEGABYTE
    for tag in (b"\x12", b"\x0a"):
        length = size + len(head)
        head = tag + bytes(length >> s & 0x7F | 0x80 * (s < 28) for s in range(0, 35, 7)) + head
    return swollen(b"\x12\x00", megabytes, head)


def zstd_zeros(megabytes):
    return swollen(b"\0", megabytes, pack=zstandard.compress)


def chunked(megabytes):
    return (b"x" * MEGABYTE for _ in range(megabytes))


# By name: the route, what makes the body, its headers, the status, and part of the reason.
REFUSALS = {
    "4 GB of gzip": (EVENTS, lambda: swollen(b" ", 4_096), {}, 413, "limit of 64 MB"),
    "chunks with no length": (EVENTS, lambda: chunked(66), {}, 413, "limit of 64 MB"),
    "empty members": (EVENTS, lambda: gzip.compress(b"") * 200_000, {}, 400, "100,000 members"),
    "4 GB of zstd": (EVENTS, lambda: zstd_zeros(4_096), {}, 415, "this is zstd data"),
    "a million brackets": (
        EVENTS, lambda: b'{"type":"run","ts":1,"a":' + b"[" * 10**6 + b"]" * 10**6 + b"}", {}, 200,
        "nested deeper",
    ),
    "traces: 20 million spans": (
        TRACES, lambda: swollen(b"{},", 60, SPANS, b"{}]}]}]}"), {}, 413, "keys and values",
    ),
    "a query of 66 MB": ("/api/v1/query", lambda: chunked(66), {}, 413, "1,024 KiB"),
    "a nested note": (
        "/api/v1/alerts/1/note", lambda: b'{"a":' + b"[" * 10**5, {}, 400, "nested deeper",
    ),
    "import: a line of 20 MB": (IMPORT, lambda: swollen(b"x", 20), {}, 200, "limit of 8 MB"),
    "import: 4 GB of zstd": (IMPORT, lambda: zstd_zeros(4_096), {}, 200, "this is zstd data"),
    "import: an .eval of 500 MB in 30 kB": (
        IMPORT, lambda: archive(zstd_zeros(500), 500 * MEGABYTE), {}, 200, "1,000 times",
    ),
    "import: an .eval that hides its size": (
        IMPORT, lambda: archive(zstd_zeros(4_096), 100), {}, 200, "checksum is wrong",
    ),
    "import: an .eval in bzip2": (
        IMPORT, lambda: archive(b"BZh9", 100, zipfile.ZIP_BZIP2), {}, 200, "neither deflate",
    ),
}  # fmt: skip


def kafka_batch(records, count=1, codec=0, *, checksum=None, last_delta=None, producer=-1):
    """A record batch of the current format, around records that are given as they travel."""
    delta = count - 1 if last_delta is None else last_delta
    rest = struct.pack(">hiqqqhii", codec, delta, 1, 1, producer, -1, -1, count) + records
    crc = calc_crc32c(rest) if checksum is None else checksum
    return struct.pack(">qiibI", 0, len(rest) + 9, 0, 2, crc) + rest


def plant(cluster, topic, batch, partition=0):
    """A broker takes no such batch, so a sound one of its size is overwritten on the disk."""
    count = int.from_bytes(batch[57:61])
    for key in (None, b"k", b"kk"):  # some sizes are jumped when a length gains a byte
        for spare in range(12):
            padding = len(batch) - len(sound_batch(*[b""] * count)) - spare
            filler = sound_batch(*[b""] * (count - 1), bytes(max(padding, 0)), key=key)
            if len(filler) == len(batch):
                _produce(cluster, topic, filler, partition)
                with cluster.segments(topic, partition)[-1].open("r+b") as segment:
                    segment.seek(16 - len(batch), io.SEEK_END)
                    segment.write(batch[16:])
                return
    raise AssertionError("no sound batch has that size")


def sound_batch(*values, key=None):
    builder = DefaultRecordBatchBuilder(2, 0, False, -1, -1, -1, 2**30)
    for offset, value in enumerate(values):
        builder.append(offset, None, key, value, [])
    return bytes(builder.build())


def _produce(cluster, topic, batch, partition):
    name = struct.pack(">h", len(topic)) + topic.encode()
    request = struct.pack(">hhihhhii", 0, 3, 1, 0, -1, 1, 10_000, 1) + name
    request += struct.pack(">iii", 1, partition, len(batch)) + batch
    host, _, port = cluster.address.rpartition(":")
    with socket.create_connection((host, int(port)), 30) as broker, broker.makefile("rb") as said:
        broker.sendall(struct.pack(">i", len(request)) + request)
        answer = said.read(int.from_bytes(said.read(4)))
    assert struct.unpack_from(">h", answer, 16 + len(name)) == (0,)
