"""Put a file in its place so that neither a crash nor a power cut leaves half of it there."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A hidden name, which readers of the folder pass over. It becomes `path` if all goes well."""
    draft = draft_of(path)
    _remove(draft)
    try:
        yield draft
        flush(draft)
        draft.replace(path)
        flush(path.parent)
    finally:
        _remove(draft)


def draft_of(path: Path) -> Path:
    return path.with_name(f".{path.name}.draft")


def make_folder(folder: Path, mode: int = 0o777) -> None:
    if not folder.is_dir():
        make_folder(folder.parent)
        folder.mkdir(mode, exist_ok=True)
        flush(folder.parent)


def flush(path: Path) -> None:
    """And drop it from the cache, so that whatever reads it next reads the disk."""
    handle = os.open(path, os.O_RDONLY)
    try:
        os.fsync(handle)
        if hasattr(os, "posix_fadvise"):
            os.posix_fadvise(handle, 0, 0, os.POSIX_FADV_DONTNEED)
    finally:
        os.close(handle)


def digest_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _remove(draft: Path) -> None:
    for each in (draft, draft.with_name(f"{draft.name}.wal")):
        each.unlink(missing_ok=True)
