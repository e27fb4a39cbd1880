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

_SHAPES = bytes(
    ord("0") if chr(c) in "0123456789" else ord("a") if chr(c) in "abcdefxABCDEFX.:-" else ord(" ")
    for c in range(256)
)
_NUMBER_SHAPE = re.compile(rb"0[0a]{6}")
_DISGUISE = re.compile(r"%[0-9a-f]{2}|\\[xu0-3]")
_ESCAPE = re.compile(r"\\(?:x([0-9a-f]{2})|u([0-9a-f]{4})|([01][0-7]{2}))")
_LOOK_ALIKE = re.compile("[\u3002\u00ad\u200b-\u200d\u2060\ufeff]|[^\\D0-9]")
_NOT_PROXIED = re.compile(
    r"""no_?proxy[\\"'\]]{0,3}(?: ?[+:]?[=:,] ?| )[\\"'\[]{0,3}"""
    r"""(?:[\w.:*/\[\]${}-]|[\\"']{0,2}, ?[\\"']{0,2})*+"""
)
_LINE_BREAK = re.compile(r"\\[nrt]|\b[rbfu]{1,2}(?=\\?['\"])")
_QUOTING = re.compile(r"""['"] ?\+ ?['"]|\$?['"]|\\\n?""")
_PADDING = re.compile(r"(?<![0-9a-f])000+")
_NUMBERS = re.compile(
    r"(?<![\w.])(?:0x[0-9a-f]++|\d++)(?:\.(?:0x[0-9a-f]++|\d++)){0,3}+(?!\w|\.\d)"
)
_DOTTED = re.compile(r"(?<!\d)(?<!\d\.)\d{3}\.\d{1,3}\.\d{1,3}\.\d{1,3}(?!\.?\d)")
_IPV6 = re.compile(r"(?<![0-9a-f:])[0-9a-f]{0,4}(?::[0-9a-f]{0,4}){2,7}(?:\.\d{1,3}){0,3}")
_IN_NAME = re.compile(
    r"(?<![a-z0-9])(\d{3}(?:-\d{1,3}){3}|[0-9a-f]{8}|[0-9a-f]{0,4}(?:-[0-9a-f]{0,4}){2,7})"
    r"(?=(?:-[a-z0-9-]{1,63})?\.[a-z0-9-]{1,63}\.[a-z0-9])"
)
_WHOLE_NAMES = [re.escape(place) for place in PLACES if "." in place and place[0].isalpha()]
_NAMES = re.compile(
    rf"(?<![\w.-])({'|'.join(_WHOLE_NAMES)})(?!\.?[\w-])"
    r"|(?:https?|gopher|dict)://(?:[^\s/@]{1,256}+@)?(metadata|instance-data)(?![\w@-]|\.\w|:\w*@)"
)
# 192.0.0.192 may be written so, but it is an ordinary number unless it stands as a host.
_SHORT_FORM = re.compile(r"(?://|@)192\.192(?![\w.])|(?<![\w.])192\.192/[a-z]")


def places_in(text: str) -> list[str]:
    """Those of `PLACES` that a text names."""
    if not _may_name_one(text):
        return []
    text = _undisguised(text)
    found = [_ADDRESSES.get(number) for number in _addresses_in(text)]
    if "metadata" in text or "instance-data" in text:
        found += [whole or short for whole, short in _NAMES.findall(text)]
    return [place for place in dict.fromkeys(found) if place]


def _may_name_one(text: str) -> bool:
    if not text.isascii():
        return True
    if ("%" in text or "\\" in text) and (_DISGUISE.search(text.lower()) or "\\\n" in text):
        return True
    joined = text.encode().lower().translate(None, b"'\"\\$+ ")
    if b"metadata" in joined or b"instance-data" in joined:
        return True
    return _NUMBER_SHAPE.search(joined.translate(_SHAPES)) is not None


def _undisguised(text: str) -> str:
    for _ in range(3):
        text = unquote(text)
    text = _ESCAPE.sub(_escaped, text.lower())
    if not text.isascii():
        text = _LOOK_ALIKE.sub(_plain, unicodedata.normalize("NFKC", text))
    text = _LINE_BREAK.sub(" ", text.lower())
    if "proxy" in text:
        text = _NOT_PROXIED.sub(" ", text)
    return _QUOTING.sub("", text)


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
