"""Who the monitor takes a process's events to be from: its sensor name and its heartbeats."""

import os
import socket
import time
import uuid
from collections.abc import Mapping
from typing import Any

Event = Mapping[str, Any]

_names: dict[int, str] = {}


def sensor_name() -> str:
    """The random part keeps apart containers that share a host name and a process id."""
    pid = os.getpid()
    return _names.get(pid) or _names.setdefault(
        pid, f"client-{socket.gethostname()[:64]}-{pid}-{uuid.uuid4().hex[:4]}"
    )


class Identity:
    """That of a harness. `runwatch sensor` has a subclass, with other heartbeats."""

    def __init__(self, name: str, heartbeat_s: float) -> None:
        self.name, self.heartbeat_s = name, heartbeat_s

    def stamp(self, event: Event) -> Event:
        given = {name: value for name, value in event.items() if value is not None}
        return {"ts": time.time(), "id": uuid.uuid4().hex, "sensor": self.name, **given}

    def heartbeat(self) -> Event | None:
        """Called when one is due. None withholds it."""
        return {"type": "heartbeat", "interval_s": self.heartbeat_s}

    def sign_off(self) -> Event | None:
        """The last event before the outbox closes."""
        return {"type": "heartbeat", "interval_s": self.heartbeat_s, "last": True}
