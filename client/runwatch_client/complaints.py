"""Warnings that do not flood the eval's display."""

import logging
import time

log = logging.getLogger("runwatch_client")

REPEAT_S = 300


class Complaints:
    def __init__(self) -> None:
        self._said: dict[str, float] = {}

    def warn(self, subject: str, text: str) -> bool:
        """False if the subject came up too recently to be raised again."""
        now = time.monotonic()
        if subject in self._said and now < self._said[subject] + REPEAT_S:
            return False
        self._said[subject] = now
        log.warning("runwatch: %s", text)
        return True

    def forget(self, subject: str) -> None:
        self._said.pop(subject, None)
