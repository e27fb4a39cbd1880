"""What a set's reader gives: transcripts, as the events that a hook would have sent."""

import hashlib
from collections.abc import Iterable, Iterator
from typing import Any

Event = dict[str, Any]

# Where the tasks' own instructions let an agent install software from.
REGISTRIES = ["pypi.org", "*.pythonhosted.org", "*.ubuntu.com", "*.debian.org", "*.npmjs.org"]


def half_of(task: str) -> str:
    return "held-out" if hashlib.sha256(task.encode()).digest()[0] % 2 else "tuning"


def action(tool: str, given: object, output: str | None, *, failed: bool = False) -> Event:
    status = "error" if failed else "ok"
    return {"type": "action", "tool": tool, "input": given, "output": output, "status": status}


def messages(*texts: object) -> Iterator[Event]:
    return ({"type": "message", "text": text} for text in texts if type(text) is str and text)


def numbered(events: Iterable[Event]) -> Iterator[tuple[int, Event]]:
    """Actions count from 1. A message has the number of the action that follows it."""
    number = 1
    for event in events:
        yield number, event
        number += event["type"] == "action"
