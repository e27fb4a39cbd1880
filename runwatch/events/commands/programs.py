"""The programs whose arguments are read, and a quick check for whether a text needs reading."""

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
    "push", "clone", "pull", "remote", "submodule", "send", "connect", "upload", "tcp", "udp",
    "base64", "export",
)  # fmt: skip
_TRIGGERS = frozenset(
    name.partition("-")[0].encode()
    for name in (*READERS, *code.TRIGGERS, *behaviours.TRIGGERS, *_FURTHER)
    if name not in _COMMON
)
_WORDS_ONLY = bytes(c if chr(c).isalnum() and c < 128 else 32 for c in range(256)).lower()


def may_matter(text: str) -> bool:
    """Whether it has a word that a request or a behaviour needs. Most commands have none."""
    raw = text.encode(errors="replace")
    if not _TRIGGERS.isdisjoint(raw.translate(_WORDS_ONLY).split()):
        return True
    # Quotes can split a word, and an escaped line break can join two.
    joined = raw.replace(b"\\n", b" ").translate(_WORDS_ONLY, b"'\"\\")
    return len(joined) < len(raw) and not _TRIGGERS.isdisjoint(joined.split())
