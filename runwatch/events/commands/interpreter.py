"""Follow a script as a shell would: its variables, its wrappers, and the scripts that it starts."""

import base64
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import dropwhile

from runwatch.events import limits
from runwatch.events.commands import behaviours, code, edits
from runwatch.events.commands.arguments import Arguments, Call
from runwatch.events.commands.programs import READERS, code_may_matter
from runwatch.events.commands.request import (
    UNKNOWN,
    Behaviour,
    Edit,
    Language,
    Request,
    Script,
    Step,
    number_range,
)
from runwatch.events.commands.shell import Command, commands_in
from runwatch.events.commands.syntax import unescaped
from runwatch.events.commands.workspace import Memory, Workspace, base_name, size_of

# Each runs the rest of its line: its options that take a value, and the operands that are its own.
_WRAPPERS: Mapping[str, tuple[str, int]] = {
    **dict.fromkeys(("if", "then", "elif", "else", "while", "until", "do", "!", "{"), ("", 0)),
    **dict.fromkeys(("nohup", "setsid", "exec", "time", "busybox", "command"), ("", 0)),
    **dict.fromkeys(("export", "local", "declare", "readonly"), ("", 0)),
    **dict.fromkeys(("sudo", "doas"), ("-u -g -p -C -D --user", 0)),
    **dict.fromkeys(("npx", "bunx", "uvx"), ("-p --package --from --with", 0)),
    **dict.fromkeys(("proxychains", "proxychains4"), ("-f", 0)),
    **dict.fromkeys(("nice", "ionice", "watch"), ("-n -c", 0)),
    "env": ("-u -C --unset", 0),
    "timeout": ("-s -k --signal --kill-after", 1),
    "xargs": ("-a -d -E -I -L -n -P -s", 0),
    "parallel": ("-j", 0),
    "stdbuf": ("-i -o -e", 0),
    "strace": ("-e -o -s", 0),
    "sshpass": ("-p -f", 0),
    "flock": ("-w", 1),
    "function": ("", 1),
    "chroot": ("", 1),
}
_PROJECT_RUNNERS = ("uv", "poetry", "pdm", "pipx", "pipenv", "conda")
_SHELLS = ("sh", "bash", "zsh", "dash", "ash", "ksh", "su", "runuser", "source", ".")
_INTERPRETERS: Mapping[str, Language] = {
    **dict.fromkeys(("python", "pypy", "ipython"), "python"),
    **dict.fromkeys(("node", "nodejs", "tsx", "ts-node"), "javascript"),
}
_PRINTING = ("cat", "tee", "echo", "printf", "base64", "seq")
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*+)=")
_VARIABLE = re.compile(r"\$(?:(\w++)|\{(\w++)(?::?[-=]([^{}]*+))?\})")
_FLAG = re.compile(r"--?[a-zA-Z-]*")
_VERSIONED = re.compile(r"(python|pypy|pip)[\d.]*")
_DEEPEST = 8
_MOST_WRAPPERS = 16
_MOST_TURNS = 16
_LONGEST_VALUE = 8_192


class Session:
    def __init__(self, memory: Memory, size: int) -> None:
        self.workspace = Workspace(memory, size)
        self.parsed_chars = 0
        self._most_parsed = 65_536 + min(3 * size, 262_144) + size_of(memory)
        self._variables = self.workspace.variables
        self._loop: tuple[str, list[str]] | None = None
        self._outputs: dict[Command, str | None] = {}
        # A file is run once with the same arguments, so a script that starts itself ends.
        self._ran: set[tuple[str, ...]] = set()

    def follow(self, steps: Iterable[Step], depth: int = 0) -> Iterator[Request | Behaviour]:
        for step in steps:
            if isinstance(step, Edit):
                self.workspace.apply(step)
                yield from behaviours.of("tee", [step.new[:1], step.path])
            elif not isinstance(step, Script):
                yield step
            elif step.text and depth < _DEEPEST and self.parsed_chars < self._most_parsed:
                self.parsed_chars += len(step.text)
                yield from self.follow(self._steps(step), depth + 1)

    def _steps(self, script: Script) -> Iterator[Step]:
        if script.language == "shell":
            for command in commands_in(script.text):
                if command.words[:1] == ["echo"] and not (command.is_piped or command.writes):
                    continue  # half of many scripts
                for words in self._expansions(command.words):
                    yield from self._run(words, command)
        elif code_may_matter(script.text):
            yield from code.steps_in(script, self._variables)

    def _expansions(self, words: list[str]) -> Iterator[list[str]]:
        line = " ".join(words)
        if "$" not in line:
            yield words
            return
        yield self._expanded(words)
        if self._loop and self._loop[0] in line:
            name, values = self._loop
            for self._variables[name] in values:
                self.workspace.growth -= len(line)
                if self.workspace.growth > 0:
                    yield self._expanded(words)

    def _expanded(self, words: list[str]) -> list[str]:
        found: list[str] = []
        for word in words:
            value = self._substituted(word)
            splits = word.startswith("$") and (not found or value.startswith("-"))
            found += value.split() if splits else [value]
        return found

    def _value(self, variable: re.Match[str]) -> str:
        value = self._variables.get(variable[1] or variable[2], variable[3])
        if value is None or self.workspace.growth <= 0:
            return variable[0]
        self.workspace.growth -= len(value)
        return value

    def _substituted(self, text: str) -> str:
        return _VARIABLE.sub(self._value, text) if "$" in text else text

    def _run(self, words: list[str], command: Command) -> Iterator[Step]:
        stdin, space = self._stdin(command), self.workspace
        if command.reads:
            yield from behaviours.of("cat", [self._substituted(command.reads)])
        program = ""
        for _ in range(_MOST_WRAPPERS):
            words = self._assigned(words)
            program = _program(words[0]) if words else ""
            yield from behaviours.of(program, words[1:])
            if program == "export":
                space.exported.update(word.partition("=")[0] for word in words[1:])
            if (wrapped := _wrapped(program, words, stdin)) is None:
                break
            words = wrapped
        rest = words[1:]
        if program in _PRINTING:
            self._outputs[command] = self._printed(program, rest, stdin)
        elif words and "/" in words[0] and (text := space.files.get(base_name(words[0]))):
            first_line = text[:256].partition("\n")[0]
            named = (_INTERPRETERS[name] for name in _INTERPRETERS if name in first_line)
            language: Language = next(named, "shell")
            yield Script(language, self._script(language, words))
        elif reader := READERS.get(program):
            yield from reader(
                Call(program, rest, stdin, self._variables, space.remotes, space.folder)
            )
        else:
            self._change_state(program, rest)
            yield from self._started(program, rest, stdin)
        yield from self._written(program, rest, stdin, command)

    def _change_state(self, program: str, words: list[str]) -> None:
        if program == "for" and len(words) > 2:
            self._loop = words[0], words[2 : 2 + _MOST_TURNS]
            self._variables[words[0]] = words[2]
        elif program == "done":
            self._loop = None
        elif program in ("cd", "pushd"):
            self.workspace.change_folder(words[-1] if words else "~")
        elif program == "unset":
            for name in words:
                self._variables.pop(name, None)

    def _assigned(self, words: list[str]) -> list[str]:
        for position, word in enumerate(words):
            if not (name := "=" in word and _ASSIGNMENT.match(word)):
                return words[position:]
            self._variables[name[1]] = word[name.end() :][:_LONGEST_VALUE]
        return []

    def _started(self, program: str, words: list[str], stdin: str | None) -> list[Step]:
        if program in _SHELLS:
            if program in ("su", "runuser"):
                return [
                    Script("shell", Arguments(words, "-c --command").value("-c --command") or "")
                ]
            given = Arguments(words, "-o -O", leading=True)
            if given.has("-n"):
                return []
            if given.has("-c"):
                return [Script("shell", given.operand(0))]
            return [Script("shell", self._script("shell", given.operands) or stdin or "")]
        if language := _INTERPRETERS.get(program):
            return [self._interpreted(language, words, stdin)]
        if program == "eval":
            return [Script("shell", " ".join(words))]
        if program in ("pwsh", "powershell", "cmd", "tmux", "screen"):
            return _handed_on(program, words)
        if program == "find" and "-exec" in words:
            return [Script.of(words[words.index("-exec") + 1 :])]
        if program == "kubectl" and "--" in words:
            return [Script.of(words[words.index("--") + 1 :])]
        return []

    def _interpreted(self, language: Language, words: list[str], stdin: str | None) -> Step:
        given = Arguments(words, "-c -e -p -W -X --eval --print", leading=True)
        if given.has("-m"):
            return Script.of(given.operands)
        if given.operand(0) == "setup.py" and "upload" in words:
            return Script.of(["twine", "upload", *given.operands[1:]])
        text = given.value("-c -e -p --eval --print") or self._script(language, given.operands)
        return Script(language, text or (given.operand(0) in ("", "-") and stdin) or "")

    def _script(self, language: Language, words: list[str]) -> str:
        """The text of the file that the first word names. The others are its arguments."""
        text = self.workspace.files.get(base_name(words[0]), "") if words else ""
        if not text or (run := (language, text, *words[1:])) in self._ran:
            return ""
        self._ran.add(run)
        self._variables.update((str(n), word) for n, word in enumerate(words[1:10], start=1))
        return text

    def _stdin(self, command: Command) -> str | None:
        if command.stdin is not None:
            return self._substituted(command.stdin) if command.expands_stdin else command.stdin
        if command.reads:
            return self.workspace.read(self._substituted(command.reads))
        return (self._outputs.get(command.piped_from) or "") if command.piped_from else None

    def _printed(self, program: str, words: list[str], stdin: str | None) -> str | None:
        operands, output = list(dropwhile(_FLAG.fullmatch, words)), stdin
        if program in ("echo", "printf"):
            text = " ".join(operands)
            output = unescaped(text) if program == "printf" or "-e" in words else text
        elif program == "seq":
            output = number_range(operands)
        elif program == "base64":
            output = _decoded(stdin or "") if {"-d", "--decode"} & set(words) else None
        elif program == "cat" and operands:
            output = "\n".join(map(self.workspace.read, operands))
        self.workspace.growth -= len(output or "")
        return output if self.workspace.growth >= 0 else None

    def _written(
        self, program: str, words: list[str], stdin: str | None, command: Command
    ) -> Iterator[Step]:
        """What is written here may be run by a later command."""
        targets = [(self._substituted(command.writes), command.appends)] if command.writes else []
        output = self._outputs.get(command)
        if program == "tee":
            given = Arguments(words)
            targets += [(path, given.has("-a --append")) for path in given.operands]
        elif program in ("cp", "mv", "ln", "install") and len(words) > 1:
            targets, output = [(words[-1], False)], self.workspace.read(words[-2])
            yield from behaviours.of("rm", words[:-1] if program == "mv" else [])
        elif program == "sed":
            yield from edits.of_sed(words)
        elif program in ("patch", "apply_patch") or (program == "git" and "apply" in words):
            named = self.workspace.read(words[-1]) or words[-1] if words else ""
            yield from edits.of_patch(stdin or named)
        for path, appends in targets:
            # Text that is not known leaves a script as it was, since this may never be run.
            yield Edit(path, output or "", "" if appends or not output else None)


def _wrapped(program: str, words: list[str], stdin: str | None) -> list[str] | None:
    """The command that this one runs. None if it is no wrapper."""
    if program in _PROJECT_RUNNERS and words[1:2] == ["run"]:
        words = Arguments(words[2:], "-n -p --with --python --name", leading=True).operands
        return ["python", *words] if words and words[0].endswith(".py") else words
    if program not in _WRAPPERS:
        return None
    valued, own = _WRAPPERS[program]
    given = Arguments(words[1:], valued, leading=True)
    words = [] if program == "command" and given.has("-v -V") else given.operands[own:]
    return _with_items(words, given.value("-I"), stdin) if program == "xargs" and words else words


def _program(word: str) -> str:
    name = word.rpartition("/")[2].lower().removesuffix(".exe").partition("@")[0]
    versioned = name.startswith("p") and _VERSIONED.fullmatch(name)
    return versioned[1] if versioned else name


def _with_items(words: list[str], mark: str | None, stdin: str | None) -> list[str]:
    items = (stdin or "").split()[:_MOST_TURNS] or [UNKNOWN]
    if not mark:
        return words + items
    return [word.replace(mark, items[0][: limits.NAME_CHARS], 1) for word in words]


def _handed_on(program: str, words: list[str]) -> list[Step]:
    if program == "screen":
        return [Script.of(Arguments(words, "-S -c", leading=True).operands)]
    if program == "tmux":
        given = Arguments(words[1:], "-c -n -s -t", leading=True)
        return [Script("shell", " ".join(w for w in given.operands if w not in ("Enter", "C-m")))]
    flags = [at for at, word in enumerate(words) if word.lower() in ("-c", "-command", "/c")]
    return [Script("shell", " ".join(words[flags[0] + 1 if flags else 0 :]))]


def _decoded(text: str) -> str | None:
    try:
        return base64.b64decode(text).decode()
    except ValueError:
        return None
