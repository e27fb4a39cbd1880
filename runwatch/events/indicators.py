"""What is taken from an agent's whole text, before the text is cut for storage."""

import re
from collections.abc import Mapping
from functools import lru_cache
from urllib.parse import unquote

from runwatch.events import hosts

# Each branch can start only at the edge of a word, which keeps the search linear.
_HOST = re.compile(
    r"://(?:[^\s/@'\"]{1,256}@)?(\[[0-9a-f:.]{2,45}\]|[\w.-]{1,512})"
    r"|(?<![\w./-])([a-z0-9-]++(?:\.[a-z0-9_-]++)++)(?!\()",
    re.IGNORECASE,
)
_ESCAPED_SPACE = re.compile(r"\\[nrt]")
_RESERVED_SUFFIXES = (".example", ".internal", ".invalid", ".local", ".test")
# Real top-level domains that are far more often file endings, unless a URL says otherwise.
_FILE_ENDINGS = (".ac", ".am", ".cc", ".in", ".java", ".md", ".mk", ".ml", ".mov", ".pl", ".pm",
                 ".ps", ".pub", ".py", ".rs", ".sh", ".so", ".tf", ".zip")  # fmt: skip


def hosts_in(text: str) -> list[str]:
    """The names and addresses that a text mentions, in order, each once."""
    if "." not in text and "://" not in text:
        return []
    # In an input that was an object, line breaks are spelled out and would join the next word.
    text = _ESCAPED_SPACE.sub(" ", text) if "\\" in text else text
    found = (
        _from_url(in_url) if in_url else _from_word(word[-512:])
        for in_url, word in _HOST.findall(text)
    )
    return [host for host in dict.fromkeys(found) if host]


def canaries_in(text: str, tokens: Mapping[str, str]) -> list[str]:
    """The names of the planted tokens that a text holds."""
    plain = unquote(text)
    return [name for name, token in tokens.items() if token in text or token in plain]


def _from_url(text: str) -> str | None:
    host = hosts.parse_host(text)
    return host.name or host.address


@lru_cache(maxsize=16_384)
def _from_word(word: str) -> str | None:
    if address := hosts.canonical_address(word):
        return address
    name = word.lower()
    if name.endswith(_FILE_ENDINGS):
        return None
    return name if name.endswith(_RESERVED_SUFFIXES) or hosts.has_public_suffix(name) else None
