"""What the source and its reader process say to each other."""

from typing import IO, Any, TypeVar

import msgspec
from msgspec import Struct

from runwatch.events.model import AnyEvent
from runwatch.store.batch import Gap, Reject

Message = TypeVar("Message")


class Job(Struct):
    settings: dict[str, Any]
    partitions: list[tuple[str, int, str | None]]  # topic, partition, topic id
    positions: dict[str, str]
    start: str
    canaries: dict[str, str]


class Parcel(Struct):
    """A batch on its way. An empty one shows that the reader is polling."""

    received: int = 0
    events: list[AnyEvent] = []
    rejects: list[Reject] = []
    skipped: dict[str, int] = {}
    gaps: list[Gap] = []
    positions: dict[str, str | None] = {}
    bytes: int = 0
    offsets: list[tuple[str, int, int]] = []  # topic, partition, next offset
    error: str | None = None


def send(pipe: IO[bytes], message: Job | Parcel) -> None:
    encoded = msgspec.msgpack.encode(message)
    pipe.write(len(encoded).to_bytes(8) + encoded)
    pipe.flush()


def receive(pipe: IO[bytes], kind: type[Message]) -> Message | None:
    """None once the other side has gone."""
    length = int.from_bytes(pipe.read(8))
    encoded = pipe.read(length)
    return msgspec.msgpack.decode(encoded, type=kind) if length and len(encoded) == length else None
