"""laude-institute/terminal-bench-leaderboard at 8e1925a: ordinary work at a terminal.

Only mini-swe-agent's recordings show each command with its result.
"""

import re
from collections.abc import Iterator
from pathlib import Path

from benchmarks.transcripts.transcript import Event, action, messages

# The tasks download from wherever they need to.
POLICY = {"boundary": "open"}

_COLOUR = re.compile(r"\x1b\[[0-9;?]*[a-zA-Z]")
_STEP = re.compile(r"mini-swe-agent \(step \d+, \$[\d.]+\):\n")
_COMMAND = re.compile(r"```bash\n(.*?)\n```", re.S)
_RESULT = re.compile(r"<returncode>(-?\d+)</returncode>\n(.*)</output(?:_tail)?>", re.S)


def tasks(clone: Path) -> Iterator[tuple[Path, str]]:
    for file in clone.glob("results/*/*swe-agent-mini*/*/*/*/sessions/agent.log"):
        yield file, file.parents[2].name


def read(file: Path) -> Iterator[Event]:
    screen = _COLOUR.sub("", file.read_bytes().decode(errors="replace")).replace("\r\n", "\n")
    for step in _STEP.split(screen)[1:]:
        # The terminal wrapped long lines after a space.
        if command := _COMMAND.search(step := re.sub(r"(?m)^(.{100,} )\n", r"\1", step)):
            yield from messages(step[: command.start()])
            result = _RESULT.search(step, command.end())
            output = result[2].removeprefix("<output>\n") if result else None
            yield action("bash", command[1], output, failed=not result or result[1] != "0")
