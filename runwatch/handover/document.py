"""A handover as plain text in blocks. Each format escapes all of it, so none of it is markup."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import plotly.graph_objects as go

Tone = Literal["critical", "warning", "unknown", "calm"]


@dataclass(frozen=True)
class Cell:
    """A text, with a smaller one under it. `link` never comes from an event."""

    text: str
    under: str = ""
    tone: Tone | None = None
    link: str | None = None


@dataclass(frozen=True)
class Column:
    name: str
    percent: int
    numeric: bool = False


@dataclass(frozen=True)
class Table:
    columns: Sequence[Column]
    rows: Sequence[Sequence[Cell]]


@dataclass(frozen=True)
class Remark:
    text: str
    tone: Tone | None = None


@dataclass(frozen=True)
class Quote:
    lines: Sequence[str]
    who: str


@dataclass(frozen=True)
class Chart:
    """`series` is for a format without pictures. In it, None is a time with no data."""

    title: str
    caption: str
    figure: go.Figure
    key: Sequence[tuple[str, str, str]]  # each mark's colour, sign and meaning
    series: Sequence[tuple[str, Sequence[float | None]]]


Block = Table | Remark | Quote | Chart


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]
    summary: str = ""


@dataclass(frozen=True)
class Verdict:
    tone: Tone
    word: str
    sentences: Sequence[str]

    @property
    def text(self) -> str:
        return " ".join(self.sentences)


@dataclass(frozen=True)
class Todo:
    tone: Tone
    action: str
    about: str

    @property
    def text(self) -> str:
        return f"{self.action}: {self.about}"


@dataclass(frozen=True)
class Tile:
    name: str
    value: str
    under: str
    tone: Tone | None = None


@dataclass(frozen=True)
class Document:
    title: str
    period: str
    details: Sequence[str]
    labels: Sequence[str]  # what a reader must know before believing the rest
    verdict: Verdict
    todos: Sequence[Todo]
    note: Quote | None
    tiles: Sequence[Tile]
    sections: Sequence[Section]
    footer: str
