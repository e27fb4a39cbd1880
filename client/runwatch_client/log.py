"""The client's logger, and warnings that do not flood the eval's display."""

import logging
import time

log = logging.getLogger("runwatch_client")

REPEAT_S = 300


class ThrottledLog:
    def __init__(self) -> None:
        self._logged_at: dict[str, float] = {}

    def warn(self, subject: str, text: str) -> bool:
        """Returns False, and logs nothing, if this subject was logged too recently."""
        now = time.monotonic()
        if subject in self._logged_at and now < self._logged_at[subject] + REPEAT_S:
            return False
        self._logged_at[subject] = now
        log.warning("runwatch: %s", text)
        return True

    def reset(self, subject: str) -> None:
        self._logged_at.pop(subject, None)
