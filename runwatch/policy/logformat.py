"""Turn a Squid `logformat` into a pattern for its lines."""

import re
from functools import lru_cache
from typing import NamedTuple

_CODES = {
    "ts": "seconds", "tu": "millis", "tl": "local_time", "tg": "utc_time", "tS": "started",
    "tr": "elapsed", ">a": "client", ">p": "client_port", "<a": "peer", "<p": "peer_port",
    "un": "user", "ul": "user", "ue": "user", "Ss": "result", "Sh": "route",
    "rm": "method", ">rm": "method", "ru": "url", ">ru": "url", "rp": "path", ">rp": "path",
    ">rd": "domain", ">rP": "url_port", ">sni": "sni",
    ">Hs": "status", "Hs": "status", "<Hs": "origin_status",
    ">st": "sent", "<st": "received", "st": "total",
}  # fmt: skip
_DESTINATIONS = {"url", "domain", "host_header", "sni", "peer"}
_NUMBERS = {
    "seconds", "millis", "elapsed", "client_port", "peer_port", "url_port", "status",
    "origin_status", "sent", "received", "total",
}  # fmt: skip

# % [encoding] [-] [[0]width] [{argument}] code [{argument}]
_CODE = re.compile(
    r"%[\"\[#/']?-?(?P<width>\d*)(?:\.\d+)?(?:\{(?P<before>[^}]*)\})?"
    r"(?:[a-z]+::)?(?P<code>[<>]{0,2}[A-Za-z_]+|%)(?:\{(?P<after>[^}]*)\})?"
)
_DIRECTIVE = re.compile(r"\s*logformat\s+\S+\s+")
_STRFTIME_SHORTHANDS = {"%F": "%Y-%m-%d", "%T": "%H:%M:%S", "%e": "%d"}


class Layout(NamedTuple):
    pattern: re.Pattern[str]
    time_format: str | None


@lru_cache(maxsize=64)
def compiled(logformat: str) -> Layout:
    """Takes the format alone, or its whole line from squid.conf."""
    text = _DIRECTIVE.sub("", logformat, count=1).strip()
    pieces, names, time_format, at = [], set[str](), None, 0
    for code in _CODE.finditer(text):
        pieces.append(_literal(text[at : code.start()]))
        at, argument = code.end(), code["before"] or code["after"]
        if code["code"] == "%":
            pieces.append("%")
            continue
        is_host = code["code"] in (">h", ">ha") and (argument or "").lower() == "host"
        name = "host_header" if is_host else _CODES.get(code["code"])
        value = _value(name, argument, text[: code.start()], text[at : at + 1])
        if name in ("local_time", "utc_time") and not names & {"local_time", "utc_time"}:
            time_format = argument and re.sub(
                "%[FTe]", lambda short: _STRFTIME_SHORTHANDS[short[0]], argument
            )
        piece = f"(?P<{name}>{value})" if name and name not in names else f"(?:{value})"
        pieces.append(f" *+{piece}" if code["width"] else piece)
        names.add(name or "")
    if not names & _DESTINATIONS:
        raise ValueError("it has no code for the destination; add %ru")
    return Layout(re.compile("".join([*pieces, _literal(text[at:])])), time_format)


def _literal(text: str) -> str:
    return " ++".join(map(re.escape, re.split(" +", text.replace("\\t", "\t"))))


def _value(name: str | None, argument: str | None, before: str, following: str) -> str:
    """Nothing here backtracks further than an address is long: agents write much of a line."""
    if name in _NUMBERS:
        return r"-?\d{1,19}+|-"
    if name in ("local_time", "utc_time"):
        if argument is None:
            return r"\d\d/\w{3}/\d{4}:[\d:]{8}(?: [+-]\d{4})?"
        return " +".join([r"\S{1,40}?"] * len(argument.split()))
    if name in ("client", "peer"):
        return r"[\w.:\[\]-]{1,253}"
    in_quotes = before.count('"') % 2 == 1
    if in_quotes and following == '"':
        return r'(?:[^"\\]++|\\.)*+'
    if following == "]":
        return r"[^\]]*+"
    if not following:
        return r"\S*+" if name else ".*+"
    return rf"[^\s{re.escape(following)}]*+" if following not in "%\\" else r"\S*+"
