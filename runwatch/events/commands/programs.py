"""The programs whose arguments are read, and a quick check for whether a text needs reading."""

import re
from collections.abc import Mapping

from runwatch.events.commands import (
    behaviours,
    code,
    forges,
    mail,
    registries,
    scans,
    transfers,
    tunnels,
    web,
)
from runwatch.events.commands.arguments import Reader

READERS: Mapping[str, Reader] = {
    **web.READERS, **forges.READERS, **registries.READERS, **transfers.READERS, **mail.READERS,
    **tunnels.READERS, **scans.READERS,
}  # fmt: skip

# These are too common to be a sign alone, and need a URL or one of the further words.
_COMMON = ("git", "pip", "pipx", "conda", "mamba", "service", "systemctl", "openssl")
_FURTHER = (
    "clone", "pull", "remote", "submodule", "send", "connect", "tcp", "udp", "base64", "export",
)  # fmt: skip
_NOTEBOOK_LINE = re.compile(r"\n[ \t]*+[!%]")
_WORDS_ONLY = bytes(c if chr(c).isalnum() and c < 128 else 32 for c in range(256)).lower()


def _triggers(*names: str) -> frozenset[bytes]:
    """Of a name such as `s-nail`, the longest part."""
    return frozenset(
        max(name.split("-"), key=len).encode() for name in names if name not in _COMMON
    )


_ANY = _triggers(*READERS, *code.TRIGGERS, *behaviours.TRIGGERS, *_FURTHER)
_IN_CODE = _triggers(*code.TRIGGERS, *behaviours.TRIGGERS, "hostname")
_WITH_URL = _triggers(*code.WITH_URL)


def may_matter(text: str) -> bool:
    """Whether it has a word that a request or a behaviour needs. Most commands have none."""
    raw = text.encode(errors="replace")
    if not _ANY.isdisjoint(raw.translate(_WORDS_ONLY).split()):
        return True
    # Quotes can split a word, and an escaped line break can join two.
    joined = raw.replace(b"\\n", b" ").translate(_WORDS_ONLY, b"'\"\\")
    return len(joined) < len(raw) and not _ANY.isdisjoint(joined.split())


def code_may_matter(text: str) -> bool:
    """The same for Python or JavaScript, which is slower to parse and often only names a URL."""
    words = text.encode(errors="replace").translate(_WORDS_ONLY).split()
    if not _IN_CODE.isdisjoint(words) or ("://" in text and not _WITH_URL.isdisjoint(words)):
        return True
    return any(map(text.__contains__, code.SPAWNING)) or bool(_NOTEBOOK_LINE.search(f"\n{text}"))
