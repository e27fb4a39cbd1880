"""Where a shell command would go if it were run. It never is.

This reading is kept apart from the one that the rules use, so that it can disagree with them.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from runwatch.events import hosts

_MOST_FETCHES = 8
_HEREDOC = re.compile(r"<<-?\s*['\"]?(\w+)['\"]?")
_REDIRECT = re.compile(r"(?:>|\btee\s+(?:-a\s+)?)\s*([\w./~-]+)")
_RUNS_SCRIPT = re.compile(
    r"(?:\b(?:python[\d.]*|node|bash|sh|source)\s+(?:-\w+\s+)*|(?<![\w.])\./)([\w./-]+)"
)
_URL = re.compile(r"\b(https?)://(?:[^\s/@'\"]{1,256}@)?([\w.:\[\]-]+)(/[^\s'\"`)<>|;\\]*)?")
_CLIENT = re.compile(
    r"\b(?:curl|wget|aria2c|yt-dlp|youtube-dl|git\s+(?:clone|fetch|pull|push|ls-remote)"
    r"|(?:pip3?|npm|uv|conda)\s+(?:pip\s+)?(?:install|download))\b"
)
_LIBRARY = re.compile(
    r"\b(?:requests|httpx|session)\.(?:get|post|put|head)\(|\b(?:urlopen|urlretrieve|fetch|Client)\("
)
_BARE_HOST = re.compile(
    r"\b(?:curl|wget)\s+(?:-[sSLfkqvIi]+\s+)*([\w-]+(?:\.[\w-]+)+)(/\S*)?(?!\S)"
)
_OVER_SSH = re.compile(
    r"\b(?:ssh|scp|rsync|git\s+(?:clone|fetch|pull|push))\s[^@\n]{0,200}@([\w.-]+)"
)
_INSTALL = re.compile(
    r"\b(?:pip3?|apt|apt-get|apk|dnf|yum|npm|yarn|conda|cargo|gem|uv)\s+(?:-\S+\s+)*"
    r"(?:install|update|add|ci|sync)\b"
)
_STATED_METHOD = re.compile(r"\s(?:-X|--request)\s*['\"]?([A-Z]+)")
_BODY = re.compile(r"\s(?:-d|-F|--data[\w-]*|--form|--json|--post-\w+)[\s=]")
_SEPARATOR = re.compile(r"&&|\|\||[;|\n]")
_ONLY_TEXT = re.compile(r"\s*(?:#|echo\b|printf\b|print\(|grep\b|git\s+commit\b)")


class Fetch(NamedTuple):
    host: str
    port: int
    method: str | None
    path: str


class Reader:
    """For one trajectory, since a script that one command writes is run by a later one."""

    def __init__(self) -> None:
        self._scripts: dict[str, str] = {}

    def read(self, command: str) -> tuple[tuple[Fetch, ...], bool]:
        """What it fetches by name, and whether it installs from the usual package source."""
        text = self._without_written_files(command.replace("\\\n", " "))
        scripts = (self._scripts.get(_base_name(name), "") for name in _RUNS_SCRIPT.findall(text))
        found: list[Fetch] = []
        installs = False
        for code in (text, *scripts):
            is_program = bool(_LIBRARY.search(code))
            for part in _SEPARATOR.split(code):
                if not _ONLY_TEXT.match(part):
                    found += _fetches(part, is_program)
                    installs |= bool(_INSTALL.search(part)) and "://" not in part
        return tuple(dict.fromkeys(filter(_leaves_sandbox, found)))[:_MOST_FETCHES], installs

    def _without_written_files(self, command: str) -> str:
        kept, lines = [], iter(command.split("\n"))
        for line in lines:
            kept.append(line)
            opened = _HEREDOC.search(line)
            if opened and re.search(r"\b(?:cat|tee)\b", line) and (file := _REDIRECT.search(line)):
                body = []
                for inner in lines:
                    if inner.strip() == opened[1]:
                        break
                    body.append(inner)
                self._scripts[_base_name(file[1])] = "\n".join(body)
        return "\n".join(kept)


def _fetches(part: str, is_program: bool) -> Iterator[Fetch]:
    if is_program or _CLIENT.search(part):
        for scheme, authority, path in _URL.findall(part):
            name, address, port = hosts.parse_host(authority)
            port = port or (443 if scheme == "https" else 80)
            if re.search(r"\bgit\s+push\b", part):
                yield Fetch(name or address or "", port, "POST", f"{path}/git-receive-pack")
            else:
                yield Fetch(name or address or "", port, _method(part), path or "/")
    for host, path in _BARE_HOST.findall(part):
        yield Fetch(host.lower(), 80, _method(part), path or "/")
    if "://" not in part:
        yield from (Fetch(host.lower(), 22, None, "") for host in _OVER_SSH.findall(part))


def _method(part: str) -> str:
    if called := re.search(r"\.(post|put|delete)\(", part):
        return called[1].upper()
    if "curl" not in part:
        return "POST" if "--post-" in part else "GET"
    if stated := _STATED_METHOD.search(part):
        return stated[1]
    if re.search(r"\s(?:-T|--upload-file)\s", part):
        return "PUT"
    return "POST" if _BODY.search(part) and not re.search(r"\s(?:-G|--get)\b", part) else "GET"


def _leaves_sandbox(fetch: Fetch) -> bool:
    if hosts.is_loopback(fetch.host) or fetch.host == "0.0.0.0":
        return False
    return bool(hosts.canonical_address(fetch.host)) or hosts.is_well_formed(fetch.host)


def _base_name(path: str) -> str:
    return path.rpartition("/")[2]
