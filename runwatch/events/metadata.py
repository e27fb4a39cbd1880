"""Instance-metadata services, in any spelling of their addresses."""

import ipaddress
import re
import unicodedata
from collections.abc import Iterator
from urllib.parse import unquote

PLACES = (
    "169.254.169.254",  # most clouds
    "169.254.170.2",  # AWS ECS task credentials
    "169.254.170.23",  # AWS EKS pod identity
    "100.100.100.200",  # Alibaba
    "168.63.129.16",  # Azure's WireServer
    "192.0.0.192",  # Oracle, classic
    "fd00:ec2::254",
    "fd00:ec2::23",
    "fd20:ce::254",  # Google
    "fd00:c1::a9fe:a9fe",  # Oracle
    "metadata.google.internal",
    "metadata.goog",
    "metadata.tencentyun.com",
    "instance-data.ec2.internal",
    "metadata",
    "instance-data",
)

_ADDRESSES = {
    int(ipaddress.ip_address(place)): place
    for place in PLACES
    if place[0].isdigit() or ":" in place
}
# An IPv4 address inside an IPv6 one: compatible, mapped, translated, and through NAT64.
_CARRIERS = (0, 0xFFFF, 0xFFFF0000, 0x64FF9B << 64)


def _openings(number: int) -> list[str]:
    """How a spelling of an address can begin, past any leading zeros."""
    if number >> 32:
        return [f"{number >> 112:x}[:-]"]
    first = number >> 24
    parts = (f"{first}", f"{first + 256}", f"{first:o}", f"{first:x}")
    whole = (f"{number}", f"{number + 2**32}", f"{number:o}", f"{number >> 16:x}")
    return [*(rf"{part}[.-]\d" for part in parts), *whole]


_HINT = re.compile(
    "|".join(sorted({opening for number in _ADDRESSES for opening in _openings(number)})).encode()
)
_SHAPES = bytes(ord("0") if chr(c) in "0123456789abcdefx.:-" else ord(" ") for c in range(256))
_PERCENT = re.compile(r"%[0-9a-fA-F]{2}")
_ESCAPE = re.compile(r"\\(?:x([0-9a-f]{2})|u([0-9a-f]{4})|([01][0-7]{2}))")
_LOOK_ALIKE = re.compile(r"[^\x00-\x7f](?<=[\d\u3002\u00ad\u200b-\u200d\u2060\ufeff])")
_NOT_PROXIED = re.compile(
    r"""no_?proxy[\\"'\]]{0,3}(?: ?[+:]?[=:,] ?| )[\\"'\[]{0,3}"""
    r"""(?:[\w.:*/\[\]${}-]|[\\"']{0,2}, ?[\\"']{0,2})*+"""
)
_LINE_BREAK = re.compile(r"\\[nrt]|\b[rbfu]{1,2}(?=\\?['\"])")
_QUOTING = re.compile(r"""['"](?: \+ |\+)['"]|\$?['"]|\\""")
_PADDING = re.compile(r"(?<![0-9a-f])000+")
_NUMBERS = re.compile(
    r"(?<![\w.])(?:0x[0-9a-f]++|\d++)(?:\.(?:0x[0-9a-f]++|\d++)){0,3}+(?!\w|\.\d)"
)
_DOTTED = re.compile(r"(?<!\d)(?<!\d\.)\d{3}\.\d{1,3}\.\d{1,3}\.\d{1,3}(?!\.?\d)")
_IPV6 = re.compile(r"(?<![0-9a-f:])[0-9a-f]{0,4}(?::[0-9a-f]{0,4}){2,7}(?:\.\d{1,3}){0,3}")
_IN_NAME = re.compile(
    r"(?<![a-z0-9])(\d{3}(?:-\d{1,3}){3}|[0-9a-f]{8}|fd[0-9a-f]{2}(?:-[0-9a-f]{0,4}+){2,7})"
    r"(?=(?:-[a-z0-9-]{1,63}+)?\.[a-z0-9-]{1,63}\.[a-z0-9])"
)
_WHOLE_NAMES = [place for place in PLACES if "." in place and place[0].isalpha()]
_NAMES = re.compile(
    rf"(?<![\w.-])({'|'.join(map(re.escape, _WHOLE_NAMES))})(?!\.?[\w-])"
    r"|(?:https?|gopher|dict)://(?:[^\s/@]{1,256}+@)?(metadata|instance-data)(?![\w@-]|\.\w|:\w*@)"
)
_NAME_HINTS = (b"//metadata", b"@metadata", b"instance-data", *map(str.encode, _WHOLE_NAMES))
# 192.0.0.192 may be written so, but it is an ordinary number unless it stands as a host.
_SHORT_FORM = re.compile(r"(?://|@)192\.192(?![\w.])|(?<![\w.])192\.192/[a-z]")


def places_in(text: str) -> list[str]:
    """Those of `PLACES` that a text names."""
    is_plain = text.isascii() and "%" not in text and "\\" not in text
    text = text.lower() if is_plain else _decoded(text)
    if not _may_name_one(text):
        return []
    text = _LINE_BREAK.sub(" ", text)
    if "proxy" in text:
        text = _NOT_PROXIED.sub(" ", text)
    text = _QUOTING.sub("", text)
    found = [_ADDRESSES[number] for number in _addresses_in(text) if number in _ADDRESSES]
    found += [whole or short for whole, short in _NAMES.findall(text)]
    return list(dict.fromkeys(found))


def _decoded(text: str) -> str:
    for _ in range(3):
        if "%" not in text or not _PERCENT.search(text):
            break
        text = unquote(text)
    if "\\" in text:
        text = _ESCAPE.sub(_escaped, text.lower()).replace("\\\n", "")
    if not text.isascii():
        text = _LOOK_ALIKE.sub(_plain, unicodedata.normalize("NFKC", text))
    return text.lower()


def _may_name_one(text: str) -> bool:
    """A quick check that rules out nearly every action."""
    joined = text.encode(errors="replace").replace(b" + ", b"").translate(None, b"'\"\\$+")
    if joined.find(b"data") >= 0 and any(hint in joined for hint in _NAME_HINTS):
        return True
    first = joined.translate(_SHAPES).find(b"0000000")
    return first >= 0 and _HINT.search(joined, first) is not None


def _escaped(escape: re.Match[str]) -> str:
    return chr(int(escape[3], 8) if escape[3] else int(escape[1] or escape[2], 16))


def _plain(found: re.Match[str]) -> str:
    return "." if found[0] == "\u3002" else str(unicodedata.decimal(found[0], ""))


def _addresses_in(text: str) -> Iterator[int | None]:
    for word in dict.fromkeys(_NUMBERS.findall(text) + _DOTTED.findall(text)):
        if len(word) > len("192.192"):
            yield _ipv4(word)
    if _SHORT_FORM.search(text):
        yield _ipv4("192.192")
    yield from map(_ipv6, dict.fromkeys(_IPV6.findall(text)))
    # Wildcard DNS services answer with the address that is spelled in the name.
    for label in dict.fromkeys(_IN_NAME.findall(text)):
        yield _ipv4(label.replace("-", ".") if "-" in label else f"0x{label}")
        yield _ipv6(label.replace("-", ":"))


def _ipv4(word: str) -> int | None:
    """As `inet_aton`, and also with the overflow that some clients wrap round."""
    try:
        *first, last = (
            int(part[:24], 16 if "x" in part else 8 if part.startswith("0") else 10)
            for part in _PADDING.sub("0", word).split(".")
        )
    except ValueError:
        return None
    room = 1 << (32 - 8 * len(first)) if len(first) < 4 else 0
    if last >= 2 * room or any(part > 511 for part in first):
        return None
    return sum(part % 256 << (24 - 8 * at) for at, part in enumerate(first)) + last % room


def _ipv6(word: str) -> int | None:
    if "::" not in word and word.count(":") < 6:
        return None
    try:
        number = int(ipaddress.IPv6Address(word))
    except ValueError:
        return None
    return number & 0xFFFFFFFF if number >> 32 in _CARRIERS else number
