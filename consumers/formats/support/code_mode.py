"""The tool calls within the JavaScript that Codex writes in code mode. Nothing is run."""

import re
from typing import NamedTuple

from runwatch.events import limits

_STRING = r"""(?:"(?:[^"\\\n]++|\\.)*+"?|'(?:[^'\\\n]++|\\.)*+'?|`(?:[^`\\]++|\\.)*+`?)"""
_TOKEN = re.compile(
    rf"""//[^\n]*+|/\*(?:[^*]++|\*(?!/))*+
    |\btools(?:\.|\[["'])(?P<tool>\w++)
    |(?:(?<!\w)["']?(?P<name>\w++)["']?\s*+[:=]\s*+)?(?P<string>{_STRING})(?P<joined>\s*+\+)?""",
    re.S | re.X,
)
_ESCAPE = re.compile(r"\\(?:u([0-9a-fA-F]{4})|x([0-9a-fA-F]{2})|(.))", re.S)
_ESCAPED = {"n": "\n", "t": "\t", "r": "\r", "\n": ""}
_PLACEHOLDER = re.compile(r"\$\{(\w{1,64})\}")
_SHELL_TOOLS = ("exec_command", "shell", "shell_command", "write_stdin")
_COMMAND_KEYS = ("cmd", "command", "chars")
_PATCH = "*** Begin Patch"
_MOST_CALLS = 64
_MOST_PLACEHOLDERS = 8


class Script(NamedTuple):
    commands: list[str]
    # The calls of other tools, each with those of its arguments that are written as strings.
    calls: list[tuple[str, dict[str, str]]]


def read_script(source: str) -> Script:
    script, strings, shell_calls = Script([], []), list[str](), 0
    variables: dict[str, str] = {}
    arguments: dict[str, str] = {}
    key: str | None = None
    text, in_shell_call, spare = "", False, len(source) + limits.PATH_CHARS
    for token in _TOKEN.finditer(source):
        if tool := token["tool"]:
            arguments, in_shell_call = {}, tool in _SHELL_TOOLS
            shell_calls += in_shell_call
            if not in_shell_call and len(script.calls) < _MOST_CALLS:
                script.calls.append((tool, arguments))
        elif token["string"]:
            key = token["name"] or (key if text else None)
            # Variables that are filled in must not make a short script into gigabytes.
            text += (part := _value(token["string"], variables if spare > 0 else {}))
            spare -= len(part)
            if token["joined"] and len(text) < limits.TEXT_CHARS:
                continue
            strings.append(text)
            if in_shell_call and key in _COMMAND_KEYS:
                script.commands.append(text)
            arguments.setdefault(key or "input", text)
            variables[key or ""], text = text[: limits.PATH_CHARS], ""
    strings.append(text)
    if len(script.commands) < shell_calls:
        # A command came from a variable or a list, so any string of several words may be one.
        script.commands[:] = (
            each
            for each in strings
            if each in script.commands[:_MOST_CALLS] or (" " in each and _PATCH not in each)
        )
    return script


def _value(literal: str, variables: dict[str, str]) -> str:
    text = _ESCAPE.sub(_unescaped, literal[1:].removesuffix(literal[0]))
    if literal[0] != "`":
        return text
    return _PLACEHOLDER.sub(lambda name: variables.get(name[1], name[0]), text, _MOST_PLACEHOLDERS)


def _unescaped(escape: re.Match[str]) -> str:
    code = escape[1] or escape[2]
    return chr(int(code, 16)) if code else _ESCAPED.get(escape[3], escape[3])
