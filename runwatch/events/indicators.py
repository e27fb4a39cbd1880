"""Find the hosts that an agent's text mentions, before the text is cut for storage."""

import re
from functools import lru_cache

from runwatch.events import hosts, metadata

_METADATA = frozenset(metadata.PLACES)
# A word can start only at an edge, which keeps the search linear.
_IN_URL = re.compile(r"://(?:[^\s/@'\"]{1,256}+@)?(\[[0-9a-f:.]{2,45}\]|[\w.-]{1,512})")
_WORD = re.compile(r"(?<![\w./-])([a-z0-9-]++(?:\.[a-z0-9_-]++)++)(?!\()")
_ENDING = re.compile(r"\.([a-z0-9-]{1,64}+)[a-z0-9-]*+(?!\.?[\w-])")
# Far more than are stored. Reading a million odd names would hold up the source for seconds.
_MOST_URLS = 20_000
_ESCAPED_SPACE = re.compile(r"\\[nrt]")
_RESERVED_DOMAINS = frozenset(("example", "internal", "invalid", "local", "test"))
# Real top-level domains that are far more often file endings, unless a URL says otherwise.
_FILE_ENDINGS = frozenset((
    "ac", "am", "cc", "in", "java", "md", "mk", "ml", "mov", "pl", "pm", "ps", "pub", "py", "rs",
    "sh", "so", "tf", "zip",
))  # fmt: skip


def hosts_in(text: str) -> list[str]:
    """The names and addresses that a text mentions, each once, those in URLs first."""
    if "." not in text and "://" not in text:
        return []
    # In an input that was an object, line breaks are spelled out and would join the next word.
    text = _ESCAPED_SPACE.sub(" ", text) if "\\" in text else text
    pieces = _IN_URL.split(text.lower())
    in_urls = pieces[1::2]
    if len(in_urls) > _MOST_URLS:
        in_urls = list(dict.fromkeys(in_urls))[:_MOST_URLS]
    found = list(map(_place_at, in_urls))
    rest = " ".join(pieces[::2])
    # Looking for endings is quick, and most commands have none that a host could have.
    if any(map(_could_end_host, _ENDING.findall(rest))):
        found += [_from_word(word[-512:]) for word in _WORD.findall(rest)]
    return list(filter(None, dict.fromkeys(found) if len(found) > 1 else found))


def hosts_of_action(text: str, requests: list[str] | None) -> list[str]:
    """Metadata services come first, so that they outlast a cut."""
    places, others = metadata.places_in(text), hosts_in(text)
    for line in requests or ():
        if (host := line.split(" ")[1]) in _METADATA:
            places.append(host)
    if not places and _METADATA.isdisjoint(others):
        return others
    return [*dict.fromkeys(places), *(host for host in others if host not in _METADATA)]


@lru_cache(maxsize=16_384)
def _place_at(authority: str) -> str | None:
    name, address, _ = hosts.parse_host(authority)
    return name or address


def _from_word(word: str) -> str | None:
    ending = word.rpartition(".")[2]
    if ending.isdigit():
        return hosts.canonical_address(word) if word.count(".") == 3 else None
    return word if _could_end_host(ending) else None


@lru_cache(maxsize=1_024)
def _could_end_host(ending: str) -> bool:
    if ending.isdigit() or ending in _RESERVED_DOMAINS:
        return True
    return ending not in _FILE_ENDINGS and hosts.is_top_level_domain(ending[:64])
