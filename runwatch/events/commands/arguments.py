"""A program's arguments, read leniently: `argparse` and `getopt` refuse unknown options."""

from collections.abc import Callable, Iterable
from functools import cache
from typing import NamedTuple

from runwatch.events.commands.request import Step


class Call(NamedTuple):
    program: str
    words: list[str]
    stdin: str | None
    variables: dict[str, str]
    remotes: dict[str, str]  # by FOLDER/NAME
    folder: str  # empty if it is not known


Reader = Callable[[Call], Iterable[Step]]


class Arguments:
    """`valued` names the options that take a value, with spaces between them."""

    __slots__ = ("operands", "options")

    def __init__(self, words: list[str], valued: str = "", *, leading: bool = False) -> None:
        self.options: dict[str, list[str]] = {}
        self.operands: list[str] = []
        takes_value, rest = _names(valued), iter(words)
        for word in rest:
            if word == "--":
                self.operands += rest
            elif word.startswith("--"):
                name, equals, value = word.partition("=")
                if not equals and name in takes_value:
                    value = next(rest, "")
                self.options.setdefault(name, []).append(value)
            elif word.startswith("-") and len(word) > 1:
                self._short(word, takes_value, lambda: next(rest, ""))
            else:
                self.operands.append(word)
                if leading:
                    self.operands += rest

    def _short(self, word: str, takes_value: frozenset[str], following: Callable[[], str]) -> None:
        for end, letter in enumerate(word[1:32], start=2):
            if (name := f"-{letter}") in takes_value:
                self.options.setdefault(name, []).append(word[end:] or following())
                return
            self.options.setdefault(name, [])

    def has(self, names: str) -> bool:
        return not _names(names).isdisjoint(self.options)

    def values(self, names: str) -> list[str]:
        wanted = _names(names)
        return [value for name in self.options if name in wanted for value in self.options[name]]

    def value(self, names: str) -> str | None:
        return self.values(names)[-1] if self.values(names) else None

    def operand(self, index: int) -> str:
        return self.operands[index] if index < len(self.operands) else ""


@cache
def _names(names: str) -> frozenset[str]:
    return frozenset(names.split())
