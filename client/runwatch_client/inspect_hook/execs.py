"""The commands that a solver or an agent runs itself, with `sandbox().exec`.

A tool's are left out, since its call is already an action. So are those of the sample's set-up, the
probe and the scorers, which are not the agent's doing. Inspect reports one only once it has ended.
"""

import shlex
from collections.abc import Callable
from typing import Any

from inspect_ai.event import Event, SandboxEvent, SpanBeginEvent


class Execs:
    def __init__(self, send: Callable[[dict[str, Any]], None]) -> None:
        self._send = send
        self._seen: set[str | None] = set()
        # For each span within a solver, whether it is also within a tool call.
        self._in_tool: dict[str | None, bool] = {}

    def see(self, event: Event) -> None:
        if isinstance(event, SpanBeginEvent):
            if event.type == "solver" or event.parent_id in self._in_tool:
                inherited = event.type != "agent" and self._in_tool.get(event.parent_id, False)
                self._in_tool[event.id] = event.type == "tool" or inherited
        elif isinstance(event, SandboxEvent) and event.action == "exec":
            is_own = self._in_tool.get(event.span_id) is False
            if is_own and event.uuid not in self._seen:
                self._seen.add(event.uuid)
                self._report(event)

    def _report(self, event: SandboxEvent) -> None:
        command = f"{event.cmd} <<< {shlex.quote(event.input)}" if event.input else event.cmd
        action = {"type": "action", "id": event.uuid, "tool": "sandbox_exec", "input": command}
        ending = {"status": "error" if event.result else "ok", "output": event.output}
        self._send({**action, "ts": event.timestamp, "status": "started"})
        self._send({**action, "ts": event.completed or event.timestamp, **ending})
