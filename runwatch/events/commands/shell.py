"""Split shell text into simple commands.

`shlex` knows no here-documents or substitutions, and full parsers refuse a command that was cut.
This reads any text, in one pass.
"""

import re
from dataclasses import dataclass, field

from runwatch.events.commands.request import UNKNOWN

_DEEPEST = 24
_SIMPLE = re.compile(r"""[^'"`$\\;&|<>()#\n]++(?=[;&|\n]|\Z)""")
_BETWEEN = re.compile(
    r"""(?:[^\S\n]|\\\r?\n|\#[^\n]*+|\(\([^()]*+\)\))*+
    (?:(?P<redirect>&>>?|\d?(?:<<<|<<-?|>>|[<>]&|>\||[<>](?!\()))
      |(?P<operator>\|\||&&|\|&?|[;&\n()]))?""",
    re.X,
)
_SUBSTITUTIONS = r"(?P<sum>\$\(\([^()]*+\)\))|(?P<open>\$\()|`(?P<ticked>[^`]*+)`?"
_UNQUOTED = re.compile(
    r"""(?P<plain>[^\s'"`$\\;&|<>()]++|(?<==)\([^()]*+\))|'(?P<single>[^']*+)'?|(?P<double>")|\\\r?\n"""
    r"""|\\(?P<escaped>.?)|\$'(?P<ansi>(?:[^'\\]++|\\.)*+)'?|(?P<process>[<>]\()|"""
    + _SUBSTITUTIONS
    + r"|(?P<dollar>\$)",
    re.S,
)
_QUOTED = re.compile(
    r"""(?P<plain>[^"`$\\]++)|(?P<double>")|\\\r?\n|\\(?P<escaped>["`$\\])|"""
    + _SUBSTITUTIONS
    + r"|(?P<dollar>[$\\])",
    re.S,
)
_IN_DOCUMENT = re.compile(r"(?<!\\)\$\(")
_ESCAPE = re.compile(r"\\(?:x([0-9a-fA-F]{2})|u([0-9a-fA-F]{4})|([0-7]{3})|(.))", re.S)
_NAMED_ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}


@dataclass(slots=True)
class Command:
    words: list[str] = field(default_factory=list)
    stdin: str | None = None
    piped_from: "Command | None" = None
    reads: str | None = None
    writes: str | None = None
    appends: bool = False
    output: str | None = None  # set once the command has been followed, if it is known


def commands_in(text: str) -> list[Command]:
    return _Scanner(text).read(0)


def unescaped(text: str) -> str:
    """Backslash escapes as the shell, Python and JavaScript all read them."""
    return _ESCAPE.sub(_character, text) if "\\" in text else text


def _character(escape: re.Match[str]) -> str:
    if escape[4]:
        return _NAMED_ESCAPES.get(escape[4], escape[4])
    code = int(escape[3], 8) if escape[3] else int(escape[1] or escape[2], 16)
    return chr(code) if 0 < code < 0xD800 else "\ufffd"


class _Scanner:
    def __init__(self, text: str) -> None:
        self._text = text
        self._at = 0
        self._commands: list[Command] = []
        self._documents: list[tuple[Command, str, bool]] = []

    def read(self, depth: int, *, enclosed: bool = False) -> list[Command]:
        text, command, brackets = self._text, Command(), 0
        while self._at < len(text):
            if not command.words and (simple := _SIMPLE.match(text, self._at)):
                command.words, self._at = simple[0].split(), simple.end()
            between = _BETWEEN.match(text, self._at)
            assert between
            self._at = between.end()
            if operator := between["operator"]:
                brackets += (operator == "(") - (operator == ")")
                if enclosed and brackets < 0:
                    break
                command = self._end(command, operator, depth)
            elif between["redirect"]:
                self._redirect(command, between["redirect"], depth)
            elif self._at < len(text):
                command.words.append(self._word(depth))
        if command.words:
            self._commands.append(command)
        return self._commands

    def _end(self, command: Command, operator: str, depth: int) -> Command:
        if operator == "\n" and self._documents:
            self._read_documents(depth)
        if not command.words:
            return command
        self._commands.append(command)
        return Command(piped_from=command if operator in ("|", "|&") else None)

    def _redirect(self, command: Command, sign: str, depth: int) -> None:
        while self._text[self._at : self._at + 1] in (" ", "\t"):
            self._at += 1
        start = self._at
        target = self._word(depth)
        if sign.endswith("<<<"):
            command.stdin = target
        elif "<<" in sign:
            self._documents.append((command, target, target == self._text[start : self._at]))
        elif target.startswith(("/dev/tcp/", "/dev/udp/")):
            self._commands.append(Command(["nc", target.split("/")[3]]))
        elif sign == "<":
            command.reads = target
        elif sign in (">", ">>"):
            command.writes, command.appends = target, sign == ">>"

    def _read_documents(self, depth: int) -> None:
        text, documents, self._documents = self._text, self._documents, []
        for command, delimiter, expands in documents:
            start = line = self._at
            while line < len(text):
                self._at = text.find("\n", line) + 1 or len(text)
                if text[line : self._at].strip() == delimiter:
                    break
                line = self._at
            command.stdin = text[start:line]
            if expands and depth < _DEEPEST:
                self._commands += _Scanner(command.stdin)._substitutions(depth + _DEEPEST // 2)

    def _substitutions(self, depth: int) -> list[Command]:
        while opening := _IN_DOCUMENT.search(self._text, self._at):
            self._at = opening.end()
            self.read(depth, enclosed=True)
        return self._commands

    def _word(self, depth: int) -> str:
        parts, quoted = [], False
        while piece := (_QUOTED if quoted else _UNQUOTED).match(self._text, self._at):
            self._at, kind = piece.end(), piece.lastgroup
            if kind == "double":
                quoted = not quoted
            elif kind == "ansi":
                parts.append(unescaped(piece[kind]))
            elif kind == "ticked":
                self._commands += _Scanner(piece[kind]).read(depth + _DEEPEST // 2)
                parts.append(UNKNOWN)
            elif kind in ("open", "process"):
                if depth >= _DEEPEST:
                    self._at -= 1  # read on as a subshell, which needs no recursion
                    break
                parts.append(self._substituted(depth))
            elif kind:
                parts.append(piece[kind])
        return "".join(parts)

    def _substituted(self, depth: int) -> str:
        before = len(self._commands)
        self.read(depth + 1, enclosed=True)
        if len(self._commands) == before + 1:
            inner = self._commands[-1]
            if inner.words[0] in ("echo", "which", "command") and len(inner.words[-1]) < 2_048:
                return inner.words[-1]
        return UNKNOWN
