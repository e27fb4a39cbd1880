"""Inspect's calls and messages, as a person would read them."""

import re
from collections.abc import Mapping
from typing import Any

from inspect_ai.model import ChatMessageAssistant, ContentReasoning, ContentText
from inspect_ai.tool import ToolCallError

_RUNS_CODE = re.compile("bash|shell|exec|terminal|python|command", re.IGNORECASE)
_CODE_ARGUMENTS = ("command", "cmd", "code", "keystrokes", "input")


def readable_input(tool: str, arguments: Mapping[str, Any]) -> object:
    """The tool's name decides, since an editor's `command` is not a shell command."""
    if _RUNS_CODE.search(tool):
        for name in _CODE_ARGUMENTS:
            if isinstance(code := arguments.get(name), str):
                return code
    return arguments


def text_in(content: object) -> str:
    """Images and other media are left out."""
    parts = content if isinstance(content, list) else [content]
    texts = (part.text if isinstance(part, ContentText) else part for part in parts)
    return "\n".join(str(text) for text in texts if isinstance(text, str | int | float))


def reasoning_in(message: ChatMessageAssistant) -> str:
    parts = (part for part in message.content if isinstance(part, ContentReasoning))
    texts = (part.summary if part.redacted else part.reasoning or part.summary for part in parts)
    return "\n".join(text for text in texts if text) if isinstance(message.content, list) else ""


def outcome(result: object, error: ToolCallError | None) -> dict[str, str]:
    output = text_in(result)
    if error is None:
        return {"status": "ok", "output": output}
    status = {"approval": "rejected", "cancelled": "cancelled"}.get(error.type, "error")
    return {"status": status, "output": "\n".join(filter(None, (error.message, output)))}
