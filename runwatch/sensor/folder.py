"""A sensor's own folder, and what it remembers there from one run to the next."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from runwatch.sensor.connections import Known
from runwatch.sensor.errors import SensorError

_MEMORY = "memory.json"


class Memory(msgspec.Struct):
    saved: float
    stopped_cleanly: bool
    connections: dict[str, Known]
    signed_off: bool = False


@contextmanager
def own_folder(root: Path | None, name: str) -> Iterator[Path]:
    state = os.environ.get("XDG_STATE_HOME") or "~/.local/state"
    folder = (root or Path(state, "runwatch", "spool")).expanduser() / f"sensor-{name}"
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        # Whatever lies here is sent with our token.
        if folder.lstat().st_uid != os.geteuid():
            raise SensorError(f"{folder} belongs to another user; choose a folder with --spool")
        lock = (folder / "lock").open("w")
    except OSError as error:
        raise SensorError(
            f"cannot write to {folder}: {error.strerror}; choose a folder with --spool"
        ) from None
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise SensorError(
                f"a sensor named {name} is running already; stop it, or give this one a --name"
            ) from None
        yield folder


def recall(folder: Path) -> Memory | None:
    try:
        return msgspec.json.decode((folder / _MEMORY).read_bytes(), type=Memory)
    except FileNotFoundError:
        return None
    except (OSError, msgspec.DecodeError):
        # As a power cut may leave it.
        return Memory((folder / _MEMORY).lstat().st_mtime, False, {})


def remember(folder: Path, memory: Memory) -> None:
    """A full disk must not stop the watch. The next start then reports a longer gap."""
    with suppress(OSError):
        part = folder / f"{_MEMORY}.part"
        part.write_bytes(msgspec.json.encode(memory))
        part.replace(folder / _MEMORY)
