"""What the source and its reader process say to each other."""

from typing import Any

from msgspec import Struct

from runwatch.consumers.pipe import Parcel, receive, send

__all__ = ["Job", "Parcel", "receive", "send"]


class Job(Struct):
    settings: dict[str, Any]
    partitions: list[tuple[str, int, str | None]]  # topic, partition, topic id
    positions: dict[str, str]
    start: str
    canaries: dict[str, str]
