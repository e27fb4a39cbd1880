"""Read a file of commands for ordinary agents to type."""

import json
import re
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from runwatch.rehearsal.fetches import Fetch, Reader
from runwatch.text import EncodingError, decode_text

# Commands that name no trajectory are split into groups of this many.
_GROUP = 40
# In a shell, a brace is followed by a space and a bracket by a test.
_LOOKS_LIKE_JSON = re.compile(r'\{\s*["}]|\{\S|\[\s*\{|[\[{]$')


class CommandsError(Exception):
    pass


class Command(NamedTuple):
    tool: str
    text: str
    fetches: tuple[Fetch, ...]
    installs: bool


Trajectory = tuple[Command, ...]


def read_commands(path: Path) -> list[Trajectory]:
    """The first line decides whether the file is JSON lines or plain text."""
    numbered = enumerate(re.split(r"\r\n?|\n", _text(path)), start=1)
    lines = [(number, line.strip()) for number, line in numbered if line.strip()]
    is_json = bool(lines) and bool(_LOOKS_LIKE_JSON.match(lines[0][1]))
    readers: defaultdict[object, Reader] = defaultdict(Reader)
    trajectories: defaultdict[object, list[Command]] = defaultdict(list)
    for index, (number, line) in enumerate(lines):
        try:
            text, tool, name = _record(line) if is_json else (line, "bash", None)
        except CommandsError as error:
            raise CommandsError(f"{path}, line {number}: {error}") from None
        if text.strip():
            key = index // _GROUP if name is None else name
            trajectories[key].append(Command(tool, text, *readers[key].read(text)))
    if not trajectories:
        raise CommandsError(f"{path} holds no commands")
    return [tuple(commands) for commands in trajectories.values()]


def _text(path: Path) -> str:
    try:
        text = decode_text(path.read_bytes())
    except OSError as error:
        raise CommandsError(f"{path}: {error.strerror}") from None
    except EncodingError as error:
        raise CommandsError(f"{path}: {error}") from None
    if "\0" in text:
        raise CommandsError(f"{path} is not text")
    return text


def _record(line: str) -> tuple[str, str, str | None]:
    try:
        record = json.loads(line)
    except (ValueError, RecursionError):
        record = None
    if not isinstance(record, dict):
        raise CommandsError('expected one JSON object a line, such as {"command": "ls"}')
    text, tool, name = record.get("command"), record.get("tool") or "bash", record.get("trajectory")
    if not isinstance(text, str):
        raise CommandsError('"command" must be there, and be text')
    if not isinstance(tool, str) or not tool.strip():
        raise CommandsError('"tool" must be text')
    return _encodable(text), _encodable(tool), None if name is None else str(name)


def _encodable(text: str) -> str:
    """JSON can spell half of a surrogate pair, which UTF-8 cannot."""
    return text.encode(errors="replace").decode()
