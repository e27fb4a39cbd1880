"""Follow a script as a shell would: its variables, its wrappers, and the scripts that it starts."""

import base64
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import dropwhile

from runwatch.events import limits
from runwatch.events.commands import code, forges, mail, registries, transfers, tunnels, web
from runwatch.events.commands.arguments import Arguments, Call, Reader
from runwatch.events.commands.request import UNKNOWN, Language, Request, Script, Step
from runwatch.events.commands.shell import Command, commands_in, unescaped

_READERS: Mapping[str, Reader] = {
    **web.READERS, **forges.READERS, **registries.READERS, **transfers.READERS, **mail.READERS,
    **tunnels.READERS,
}  # fmt: skip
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
_INTERPRETERS = ("python", "pypy", "ipython", "node", "nodejs", "tsx", "ts-node")
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*+)=")
_VARIABLE = re.compile(r"\$(?:(\w++)|\{(\w++)(?::?[-=]([^{}]*+))?\})")
_FLAG = re.compile(r"--?[a-zA-Z-]*")
_VERSIONED = re.compile(r"(python|pypy|pip)[\d.]*")
_DEEPEST = 8
_MOST_WRAPPERS = 16
_MOST_TURNS = 16
_LONGEST_VALUE = 8_192

# These are too common to be a sign alone, and need a URL or one of the further words.
_COMMON = ("git", "pip", "pipx", "conda", "mamba", "service", "systemctl", "openssl")
_FURTHER = (
    "push", "clone", "pull", "remote", "submodule", "send", "connect", "upload", "tcp", "udp",
    "base64",
)  # fmt: skip
_TRIGGERS = frozenset(
    name.partition("-")[0].encode()
    for name in (*_READERS, *code.TRIGGERS, *_FURTHER)
    if name not in _COMMON
)
_WORDS_ONLY = bytes(c if chr(c).isalnum() and c < 128 else 32 for c in range(256)).lower()


def may_make_requests(text: str) -> bool:
    """A quick check for a network word, which most commands do not have."""
    raw = text.encode(errors="replace")
    if not _TRIGGERS.isdisjoint(raw.translate(_WORDS_ONLY).split()):
        return True
    # Quotes can split a word, and an escaped line break can join two.
    joined = raw.replace(b"\\n", b" ").translate(_WORDS_ONLY, b"'\"\\")
    return len(joined) < len(raw) and not _TRIGGERS.isdisjoint(joined.split())


def is_known_program(name: str) -> bool:
    return name in _READERS


class Session:
    def __init__(self, size: int) -> None:
        self._variables: dict[str, str] = {}
        self._loop: tuple[str, list[str]] | None = None
        # What was written to each file, and how many of those parts each language has run.
        self._files: dict[str, list[str]] = {}
        self._ran: dict[str, Counter[str]] = {}
        # Variables, loops and pipes can make a short text a vast one. This bounds what they add.
        self._growth = 65_536 + 8 * size

    def follow(self, steps: Iterable[Step], depth: int = 0) -> Iterator[Request]:
        for step in steps:
            if isinstance(step, Request):
                yield step
            elif depth < _DEEPEST:
                yield from self.follow(self._steps(step), depth + 1)

    def _steps(self, script: Script) -> Iterator[Step]:
        if script.language == "code":
            yield from code.steps_in(script.text)
            return
        for command in commands_in(script.text):
            for words in self._expansions(command.words):
                yield from self._run(words, command)

    def _expansions(self, words: list[str]) -> Iterator[list[str]]:
        line = " ".join(words)
        if "$" not in line:
            yield words
            return
        yield self._expanded(words)
        if self._loop and self._loop[0] in line:
            name, values = self._loop
            for self._variables[name] in values:
                self._growth -= len(line)
                if self._growth > 0:
                    yield self._expanded(words)

    def _expanded(self, words: list[str]) -> list[str]:
        found: list[str] = []
        for word in words:
            value = _VARIABLE.sub(self._value, word) if "$" in word else word
            splits = word.startswith("$") and (not found or value.startswith("-"))
            found += value.split() if splits else [value]
        return found

    def _value(self, variable: re.Match[str]) -> str:
        value = self._variables.get(variable[1] or variable[2], variable[3])
        if value is None or self._growth <= 0:
            return variable[0]
        self._growth -= len(value)
        return value

    def _run(self, words: list[str], command: Command) -> Iterable[Step]:
        stdin = self._stdin(command)
        if not (words := self._unwrapped(words, stdin)):
            return ()
        program, rest = _program(words[0]), words[1:]
        if program in ("cat", "tee", "echo", "printf", "base64"):
            self._note_output(program, rest, stdin, command)
        elif program == "for" and len(rest) > 2:
            self._loop = rest[0], rest[2 : 2 + _MOST_TURNS]
            self._variables[rest[0]] = rest[2]
        elif words[0] == "done":
            self._loop = None
        elif program in ("cp", "mv", "ln", "install") and len(rest) > 1:
            self._write(rest[-1], self._file(rest[-2]), appends=False)
        elif "/" in words[0] and (parts := self._files.get(_base_name(words[0]))):
            interpreted = any(name in parts[0][:256].partition("\n")[0] for name in _INTERPRETERS)
            language: Language = "code" if interpreted else "shell"
            return [Script(language, self._script(words[0], language))]
        elif reader := _READERS.get(program):
            return reader(Call(program, rest, stdin, self._variables))
        return self._started(program, rest, stdin)

    def _unwrapped(self, words: list[str], stdin: str | None) -> list[str]:
        for _ in range(_MOST_WRAPPERS):
            if not (words := self._assigned(words)):
                break
            program = _program(words[0])
            if program in _PROJECT_RUNNERS and words[1:2] == ["run"]:
                words = Arguments(words[2:], "-n -p --with --python --name", leading=True).operands
                words = ["python", *words] if words and words[0].endswith(".py") else words
            elif program in _WRAPPERS:
                valued, own = _WRAPPERS[program]
                given = Arguments(words[1:], valued, leading=True)
                words = [] if program == "command" and given.has("-v -V") else given.operands[own:]
                if program == "xargs" and words:
                    words = _with_items(words, given.value("-I"), stdin)
            else:
                break
        return words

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
            first = given.operand(0)
            text = first if given.has("-c") else self._script(first, "shell") or stdin
            return [Script("shell", text or "")]
        if program in _INTERPRETERS:
            return [self._interpreted(words, stdin)]
        if program == "eval":
            return [Script("shell", " ".join(words))]
        if program in ("pwsh", "powershell", "cmd", "tmux", "screen"):
            return _handed_on(program, words)
        if program == "find" and "-exec" in words:
            return [Script.of(words[words.index("-exec") + 1 :])]
        if program == "kubectl" and "--" in words:
            return [Script.of(words[words.index("--") + 1 :])]
        return []

    def _interpreted(self, words: list[str], stdin: str | None) -> Step:
        given = Arguments(words, "-c -e -p -W -X --eval --print", leading=True)
        if given.has("-m"):
            return Script.of(given.operands)
        if given.operand(0) == "setup.py" and "upload" in words:
            return Script.of(["twine", "upload", *given.operands[1:]])
        text = given.value("-c -e -p --eval --print") or self._script(given.operand(0), "code")
        return Script("code", text or (given.operand(0) in ("", "-") and stdin) or "")

    def _stdin(self, command: Command) -> str | None:
        if command.stdin is not None:
            return command.stdin
        if command.reads:
            return self._file(command.reads)
        return (command.piped_from.output or "") if command.piped_from else None

    def _note_output(
        self, program: str, words: list[str], stdin: str | None, command: Command
    ) -> None:
        """What is written here may be run by a later command."""
        operands = list(dropwhile(_FLAG.fullmatch, words))
        if program in ("echo", "printf"):
            text = " ".join(operands)
            command.output = unescaped(text) if program == "printf" or "-e" in words else text
        elif program == "base64":
            command.output = _decoded(stdin or "") if {"-d", "--decode"} & set(words) else None
        else:
            command.output = (
                "\n".join(map(self._file, operands)) if program == "cat" and operands else stdin
            )
        self._growth -= len(command.output or "")
        if self._growth < 0:
            command.output = None
        if command.writes:
            self._write(command.writes, command.output, appends=command.appends)
        if program == "tee":
            given = Arguments(words, "")
            for path in given.operands:
                self._write(path, command.output, appends=given.has("-a --append"))

    def _write(self, path: str, text: str | None, *, appends: bool) -> None:
        if text:
            name = _base_name(path)
            if not (appends and name in self._files):
                self._files[name], self._ran[name] = [], Counter()
            self._files[name].append(text)

    def _file(self, path: str) -> str:
        if self._growth <= 0:
            return ""
        text = "\n".join(self._files.get(_base_name(path), ()))
        self._growth -= len(text)
        return text

    def _script(self, path: str, language: Language) -> str:
        """Each part of a file is run once, so a script that starts itself ends."""
        if (name := _base_name(path)) not in self._files:
            return ""
        parts, ran = self._files[name], self._ran[name]
        text, ran[language] = "\n".join(parts[ran[language] :]), len(parts)
        return text


def _base_name(path: str) -> str:
    return path.rpartition("/")[2]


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
