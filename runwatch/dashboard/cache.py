"""A part of a page that is made again on a thread, so that a slow one never delays the banner."""

import logging
import threading
import time
from collections.abc import Callable
from typing import Generic, TypeVar

from runwatch import words

log = logging.getLogger(__name__)

Part = TypeVar("Part")


class Cached(Generic[Part]):
    """If making it fails, the last one stays."""

    def __init__(self, first: Part, cost_s: float = 0) -> None:
        self.part, self.cost_s, self.finished = first, cost_s, time.monotonic()
        self._maker: threading.Thread | None = None

    @classmethod
    def by(cls, make: Callable[[], Part]) -> "Cached[Part]":
        """The first is made at once, on the caller's thread."""
        began = time.monotonic()
        return cls(make(), time.monotonic() - began)

    def has_rested(self, seconds: float) -> bool:
        is_busy = self._maker and self._maker.is_alive()
        return not is_busy and time.monotonic() - self.finished >= seconds

    def remake(self, make: Callable[[], Part], patience_s: float) -> None:
        self._maker = threading.Thread(target=self._make, args=(make,), name="page", daemon=True)
        self._maker.start()
        self._maker.join(patience_s)

    def _make(self, make: Callable[[], Part]) -> None:
        began = time.monotonic()
        try:
            self.part = make()
        except Exception as error:
            log.error("a part of a page could not be made: %s", words.first_line(error))
        self.finished = time.monotonic()
        self.cost_s = self.finished - began
