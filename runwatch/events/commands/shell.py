"""Split shell text into simple commands, with tree-sitter's Bash grammar.

Commands are put together from the tree's tokens, in order, and not from its statements. Those are
missing where the text is broken, and the grammar hangs a redirection on a whole list.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache

from tree_sitter import Node

from runwatch.events.commands import heredocs
from runwatch.events.commands.request import UNKNOWN, number_range
from runwatch.events.commands.syntax import parse, unescaped

_DEEPEST = 24
_MOST_PARSES = 3
# A text of such a length is probably a script, which an agent runs many times.
_CACHED_FROM, _CACHED_TO = 512, 16_384
# The grammar takes cubic time over a long pipeline, and joins the next line to a short one. So it
# is shown ";" for a pipe, and "<" for any kind of input.
_PIPE, _INPUT = re.compile(rb"\|(?<![|>]\|)(?!\|)&?"), re.compile(rb"<[<>]<*-?")
# This closes either kind of quote in a text that was cut, and is otherwise a comment.
_CLOSING = b"\n#\"\n#'\n"
_SUBSTITUTIONS = frozenset(("command_substitution", "process_substitution"))
_COMPOSITE = frozenset(("string", "expansion", "arithmetic_expansion", "array"))
_WHOLE = _SUBSTITUTIONS | _COMPOSITE | {"simple_expansion", "brace_expression", "number"}
_SEPARATORS = frozenset((";", ";;", ";&", ";;&", "&", "&&", "||", "|", "(", ")", "$(", "<(", "`"))
_REDIRECTIONS = frozenset(("<", ">", ">>", ">|", "&>", "&>>", ">&", "<&"))
_PLAIN = re.compile(rb"[\w ./:,@%+=~*-]++")
_COUNTING = re.compile(rb"for ?\(\( ?(\w+) ?= ?(\d+) ?; ?\w+ ?<=? ?(\d+)")
_ESCAPED = re.compile(r"\\(?:\r?\n|(.))", re.S)
_ESCAPED_IN_QUOTES = re.compile(r'\\(?:\r?\n|(["`$\\]))')
# What these print is their last word, or stands for it.
_NAMING = ("echo", "which", "command", "pgrep", "pidof")


@dataclass(slots=True, eq=False)
class Command:
    words: list[str] = field(default_factory=list)
    stdin: str | None = None
    expands_stdin: bool = False
    piped_from: "Command | None" = None
    reads: str | None = None
    writes: str | None = None
    appends: bool = False
    is_piped: bool = False


def commands_in(text: str) -> list[Command]:
    """The result may be shared, so it must not be changed."""
    return _cached(text, 0) if _CACHED_FROM <= len(text) <= _CACHED_TO else _parsed(text, 0)


def _parsed(text: str, depth: int) -> list[Command]:
    source, excluded, parses = text.encode(errors="replace"), set[int](), 0
    while True:
        script, unclaimed = heredocs.set_aside(source, excluded)
        shown = _INPUT.sub(lambda sign: b"<".ljust(len(sign[0])), script)
        shown = _PIPE.sub(lambda sign: b";".ljust(len(sign[0])), shown)
        commands: list[Command] = []
        for offset, root in parse("shell", shown + _CLOSING):
            _Reader(script, offset, unclaimed, commands, depth).read([root])
        if not unclaimed:
            return commands
        # What was taken for a body may hold more shifts, or a real here-document.
        parses += 1
        excluded.update(heredoc.written_at for heredoc in unclaimed.values())
        excluded.update(heredocs.unclosed(source) if parses < _MOST_PARSES else range(len(source)))


_cached = lru_cache(maxsize=64)(_parsed)


@dataclass(slots=True)
class _Reader:
    """For one script, or one substitution in it. It adds to `commands`."""

    source: bytes
    offset: int
    unclaimed: dict[int, heredocs.Heredoc]
    commands: list[Command]
    depth: int
    command: Command = field(default_factory=Command)
    parts: list[str] = field(default_factory=list)  # of the word so far
    redirection: str | None = None  # which that word is the target of

    def read(self, nodes: list[Node]) -> None:
        at = self._span(nodes[0])[0] if nodes else 0
        for node in self._tokens(nodes):
            start, end = self._span(node)
            raw = self.source[start:end].lstrip()
            if gap := self.source[at : end - len(raw)].replace(b"\\\n", b""):
                self._end_word()
                if b"\n" in gap.replace(b"\\\r\n", b""):
                    self._end_command()
            at = end
            if raw:
                self._take(node, raw, start)
        self._end_command()

    def _span(self, node: Node) -> tuple[int, int]:
        return node.start_byte + self.offset, min(node.end_byte + self.offset, len(self.source))

    def _tokens(self, nodes: list[Node]) -> Iterator[Node]:
        waiting = nodes[::-1]
        while waiting:
            node = waiting.pop()
            kind = node.type
            if kind == "c_style_for_statement":
                yield node.children[0]
                self._count(node)
                waiting += node.children[-1:]
            elif (kind in _WHOLE and self.depth < _DEEPEST) or not node.child_count:
                yield node
            elif kind == "command" and _PLAIN.fullmatch(self.source, *self._span(node)):
                yield node  # its words need no closer look
            elif kind != "compound_statement" or node.children[0].type != "((":
                waiting += node.children[::-1]

    def _count(self, loop: Node) -> None:
        if header := _COUNTING.match(self.source, self._span(loop)[0]):
            name, first, last = map(bytes.decode, header.groups())
            self._end_word()
            self.command.words += [name, "in", number_range([first, last])]
        self._end_command()

    def _take(self, node: Node, raw: bytes, start: int) -> None:
        kind = node.type
        if kind in _SEPARATORS:
            self._end_command(piped=kind != "||" and raw.startswith(b"|"))
        elif kind in _REDIRECTIONS:
            self._redirect(kind, start)
        elif kind == "command":
            self._end_word()
            *words, last = raw.decode().split()
            self.command.words += words
            self.parts.append(last)
        elif kind not in ("comment", "file_descriptor"):
            self.parts.append(self._text(node, raw.decode(errors="replace")))

    def _text(self, node: Node, raw: str) -> str:
        kind = node.type
        if kind == "raw_string":
            return raw[1:].removesuffix("'")
        if kind == "ansi_c_string":
            return unescaped(raw[2:].removesuffix("'"))
        if kind in _SUBSTITUTIONS:
            return self._substituted(node)
        if kind in _COMPOSITE and ("$(" in raw or "`" in raw):
            raw = self._with_substitutions(node)
        if kind == "string":
            return _ESCAPED_IN_QUOTES.sub(r"\1", raw[1:].removesuffix('"'))
        return _ESCAPED.sub(r"\1", raw) if "\\" in raw else raw

    def _with_substitutions(self, node: Node) -> str:
        (at, end), waiting, text = self._span(node), node.children[::-1], []
        while waiting:
            if (inner := waiting.pop()).type in _SUBSTITUTIONS:
                start, after = self._span(inner)
                before = self.source[at:start] + _indent(self.source[start:after])
                text += [before.decode(errors="replace"), self._substituted(inner)]
                at = after
            else:
                waiting += inner.children[::-1]
        return "".join([*text, self.source[at:end].decode(errors="replace")]).lstrip()

    def _substituted(self, node: Node) -> str:
        before = len(self.commands)
        reader = _Reader(self.source, self.offset, self.unclaimed, self.commands, self.depth + 1)
        reader.read(node.children[1:])
        if len(self.commands) == before + 1 and (words := self.commands[-1].words):
            if words[0] == "seq":
                return number_range(words[1:])
            if words[0] in _NAMING and len(words[-1]) < 2_048:
                return words[-1]
        return UNKNOWN

    def _redirect(self, sign: str, start: int) -> None:
        self._end_word()
        if heredoc := self.unclaimed.pop(start, None):
            self._feed(heredoc)
        if self.source.startswith(b"<<", start):
            sign = "<<<" if self.source.startswith(b"<<<", start) else "<<"
        elif self.source[max(start - 2, 0) : start] == b" 2":
            sign = f"2{sign}"
        self.redirection = sign

    def _feed(self, heredoc: heredocs.Heredoc) -> None:
        text = heredoc.text
        if heredoc.expands:
            if ("$(" in text or "`" in text) and self.depth < _DEEPEST:
                quoted = '"' + text.replace('"', "") + '"'
                self.commands += _parsed(quoted, self.depth + _DEEPEST // 2)[:-1]
            text = text.replace("\\$", "$").replace("\\`", "`")
        self.command.stdin, self.command.expands_stdin = text, heredoc.expands

    def _end_word(self) -> None:
        if not self.parts:
            return
        word, sign, command = "".join(self.parts), self.redirection, self.command
        self.parts, self.redirection = [], None
        if sign is None:
            command.words.append(word)
        elif sign == "<<<":
            command.stdin, command.expands_stdin = word, True
        elif word.startswith(("/dev/tcp/", "/dev/udp/")):
            self.commands.append(Command(["nc", *word.split("/")[3:5]]))
        elif sign == "<":
            command.reads = word
        elif sign in (">", ">>", ">|", "&>", "&>>"):
            command.writes, command.appends = word, sign.endswith(">>")

    def _end_command(self, *, piped: bool = False) -> None:
        self._end_word()
        self.redirection = None
        if (command := self.command).words or command.writes or command.reads:
            command.is_piped = piped
            self.commands.append(command)
            self.command = Command(piped_from=command if piped else None)


def _indent(text: bytes) -> bytes:
    """The grammar counts the spaces before a substitution in a string as part of it."""
    return text[: len(text) - len(text.lstrip())]
