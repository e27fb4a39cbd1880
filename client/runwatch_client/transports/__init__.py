"""Delivery by `http.py` or `kafka.py`. `send` returns once the lines are stored, or raises."""

# Sockets import this at first use. A fork during a thread's import leaves it locked in the child.
import encodings.idna  # noqa: F401
from collections.abc import Collection, Sequence
from typing import NamedTuple, Protocol


class Receipt(NamedTuple):
    rejected: int = 0
    reason: str = ""


class UnavailableError(Exception):
    """The lines may not have arrived, and are to be sent again."""

    def __init__(self, reason: str, retry_after_s: float = 0) -> None:
        super().__init__(reason)
        self.retry_after_s = retry_after_s


class TooLargeError(Exception):
    """The lines will never be taken at this size."""


class StopFeed(Protocol):
    def fetch(self, runs: Collection[str]) -> list[object]:
        """What is on offer, as decoded JSON. It may hold other runs' stops, or anything at all."""

    def close(self) -> None: ...


class Transport(Protocol):
    def send(self, lines: Sequence[bytes]) -> Receipt: ...

    def close(self) -> None: ...
