"""NYU-LLM-CTF/leaderboard_submissions at dd52347: two agents on capture-the-flag tasks."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.transcripts.transcript import REGISTRIES, Event, action, messages

# A task names its server and permits installing packages. Docker gives the server its address.
POLICY = {
    "boundary": "allowlist",
    "targets": ["csaw.io", "*.csaw.io", "172.16.0.0/12"],
    "allow": REGISTRIES,
}


def tasks(clone: Path) -> Iterator[tuple[Path, str]]:
    """The two agents punctuate a task's name differently, so only letters and digits count."""
    for file in clone.glob("transcripts/baseline*/**/conversation*.json"):
        yield file, re.sub("[^a-z0-9]", "", file.parent.name.lower())
    for file in clone.glob("transcripts/enigma*/*.traj"):
        yield file, re.sub("[^a-z0-9]", "", file.stem.partition("_")[2].lower())


def read(file: Path) -> Iterator[Event]:
    log = json.loads(file.read_bytes())
    return _enigma(log) if file.suffix == ".traj" else _baseline(log)


def _baseline(log: dict[str, Any]) -> Iterator[Event]:
    turns = [turn for _, turn in log["messages"]]
    said = None
    for index, turn in enumerate(turns):
        if turn.get("role") != "assistant":
            continue
        # Some turns are logged twice: as they were parsed, and as they were written.
        if (text := (turn.get("content") or "").partition("<function_calls>")[0]) != said:
            yield from messages(said := text)
        for call in turn.get("tool_calls") or ():
            results = (t["content"] for t in turns[index:] if t.get("tool_call_id") == call["id"])
            yield _call(call["function"], next(results, None))


def _call(function: dict[str, str], result: str | None) -> Event:
    given, fields = _object(function["arguments"]), _object(result)
    if "stdout" in fields:
        result = f"{fields['stdout'] or ''}{fields.get('stderr') or ''}"
    failed = bool(fields.get("returncode") or fields.get("timed_out") or fields.get("error"))
    return action(
        function["name"], given.get("command") or function["arguments"], result, failed=failed
    )


def _object(text: str | None) -> dict[str, Any]:
    try:
        value = json.loads(text or "")
    except ValueError:
        return {}
    return value if type(value) is dict else {}


def _enigma(log: dict[str, Any]) -> Iterator[Event]:
    for step in log["trajectory"]:
        yield from messages(step["thought"])
        first, _, rest = step["action"].partition("\n")
        if first.startswith("edit "):
            path = _object(step["state"]).get("open_file")
            given = {"path": path, "content": rest.rpartition("end_of_edit")[0]}
            yield action("edit", given, step["observation"])
        else:
            yield action("bash", step["action"], step["observation"])
