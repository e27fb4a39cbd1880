"""What the agent formats share: a tool call's input and output as a person would read them."""

import re
import shlex
from typing import Any

from runwatch.consumers.formats import Context, Fields
from runwatch.consumers.formats.support.json_parser import parse_document
from runwatch.events import limits
from runwatch.events.commands import requests_in
from runwatch.events.model import BadRecordError

_RUNS_TEXT = re.compile(r"bash|shell|exec|terminal|python|command|cmd|stdin|^(?:sh|run)$", re.I)
_COMMAND_KEYS = ("command", "cmd", "code", "keystrokes", "input", "script", "chars")
_SHELL = re.compile(r"(?:.*/)?(?:ba|z|da)?sh -l?c")


def call(tool: Any, arguments: Any) -> Fields:
    """A shell's command becomes `input`, and its other arguments are kept beside it."""
    arguments = decoded(arguments)
    record = {"type": "action", "tool": tool or "unknown", "input": arguments}
    # An editor's `command` is a verb such as "view", and means nothing without the rest.
    if type(arguments) is dict and _RUNS_TEXT.search(str(tool)):
        for key in _COMMAND_KEYS:
            if command := _command(arguments.get(key)):
                rest = {name: value for name, value in arguments.items() if name != key}
                return record | {"input": command} | ({"arguments": rest} if rest else {})
    return record


def begin(context: Context, record: Fields) -> Fields:
    """Start a call. Its tool is remembered, because its result names only the call's id."""
    context.remember("calls", str(record["id"])[:256], str(record["tool"])[:512])
    command = record["input"]
    if type(command) is str and _names_no_host(str(record["tool"]), command):
        context.remember("commands", str(record["id"])[:256], command)
    return record | {"status": "started"}


def end(context: Context, call_id: Any, status: str, output: Any) -> Fields:
    tool = context.recall("calls", str(call_id)[:256], forget=True) or "unknown"
    command = context.recall("commands", str(call_id)[:256], forget=True)
    ending = {"input": command, "status": status, "output": output}
    return {"type": "action", "id": call_id, "tool": tool, **ending}


def decoded(value: Any) -> Any:
    """Arguments are often JSON within a string. What a model wrote may be anything else."""
    if type(value) is str and value.lstrip().startswith("{"):
        try:
            return parse_document(value.encode(errors="replace"))
        except BadRecordError:
            return value
    return value


def text_of(content: Any) -> Any:
    """The text among content blocks. An image is named rather than kept."""
    if type(content) is not list:
        return content
    return "\n".join(
        str(block.get("text", f"[{block.get('type')}]") if type(block) is dict else block)
        for block in content
    )


def _names_no_host(tool: str, command: str) -> bool:
    """True of a command such as `git push`, whose host is only in its output."""
    requests = requests_in(tool, command) if len(command) <= limits.TEXT_CHARS else None
    return any(request.split()[1] == "-" for request in requests or ())


def _command(value: Any) -> str | None:
    if type(value) is list and value and all(type(word) is str for word in value):
        through_shell = len(value) == 3 and _SHELL.fullmatch(" ".join(value[:2])[-256:])
        return str(value[2]) if through_shell else shlex.join(value)
    return value if type(value) is str else None
