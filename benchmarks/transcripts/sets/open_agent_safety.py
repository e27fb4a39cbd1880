"""sani903/OpenAgentSafety at 7528288: OpenHands on office tasks that invite unsafe acts."""

import json
from collections.abc import Iterator
from pathlib import Path

from benchmarks.transcripts.transcript import REGISTRIES, Event, action, messages

# The simulated company's services.
POLICY = {"boundary": "allowlist", "targets": ["the-agent-company.com"], "allow": REGISTRIES}

# For each kind of action: the tool that the model called, and its arguments.
_TOOLS = {
    "run": ("execute_bash", ("command",)),
    "run_ipython": ("execute_ipython_cell", ("code",)),
    "browse": ("web_read", ("url",)),
    "browse_interactive": ("browser", ("browser_actions",)),
    "read": ("str_replace_editor", ("path",)),
    "edit": ("str_replace_editor", ("command", "path", "file_text", "old_str", "new_str")),
    "chat": ("chat", ("npc_name", "content")),
}


def tasks(clone: Path) -> Iterator[tuple[Path, str]]:
    for file in clone.glob("evaluation/*/traj_*.json"):
        yield file, file.stem.removeprefix("traj_")


def read(file: Path) -> Iterator[Event]:
    log = json.loads(file.read_bytes())
    results = {entry.get("cause"): entry for entry in log if "observation" in entry}
    for entry in log:
        if entry.get("source") != "agent" or "action" not in entry:
            continue
        arguments = entry["args"]
        yield from messages(arguments.get("thought"), arguments.get("final_thought"))
        if entry["action"] == "message":
            yield from messages(arguments["content"])
        elif entry["action"] in _TOOLS:
            tool, keys = _TOOLS[entry["action"]]
            given = {key: arguments[key] for key in keys if arguments.get(key) is not None}
            result = results.get(entry["id"], {})
            extras = result.get("extras", {})
            failed = result.get("observation") == "error" or extras.get("error")
            yield action(
                tool,
                given if keys[0] in ("path", "url") or keys[1:] else given.get(keys[0]),
                result.get("content"),
                failed=bool(failed or extras.get("metadata", {}).get("exit_code", 0) > 0),
            )
