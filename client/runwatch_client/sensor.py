"""The name by which the monitor knows this process, and the stamp that its events carry."""

import os
import socket
import time
import uuid
from collections.abc import Mapping
from typing import Any

_names: dict[int, str] = {}


def sensor_name() -> str:
    """The random part keeps apart containers that share a host name and a process id."""
    pid = os.getpid()
    return _names.get(pid) or _names.setdefault(
        pid, f"client-{socket.gethostname()[:64]}-{pid}-{uuid.uuid4().hex[:4]}"
    )


def stamped(event: Mapping[str, Any]) -> dict[str, Any]:
    given = {name: value for name, value in event.items() if value is not None}
    return {"ts": time.time(), "id": uuid.uuid4().hex, "sensor": sensor_name(), **given}
