"""Which events are in the archive, and the notice and restore command to show for them."""

import shlex
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

from runwatch import words
from runwatch.store.database import StoreError
from runwatch.store.session import Session


class ArchivedError(StoreError):
    """What was asked cannot be answered without events that are in the archive."""


@dataclass(frozen=True)
class Absence:
    """One archived run. `run` is None for traffic that belongs to no run."""

    run: str | None
    events: int
    archived: datetime
    since: datetime
    until: datetime

    @property
    def command(self) -> str:
        return restore_command(self.run)

    @property
    def notice(self) -> str:
        whose = "Traffic of no run from that time" if self.run is None else f"Run {self.run}"
        return (
            f"{whose} is archived: {words.counted(self.events, 'event')} left the database on "
            f"{self.archived:%Y-%m-%d}, so commands, messages and connections are not shown. "
            "Alerts and totals are."
        )


def absences(session: Session, runs: Iterable[str | None] | None = None) -> list[Absence]:
    wanted = None if runs is None else list(runs)
    return [Absence(**row) for row in session.records("archive/absent", runs=wanted)]


def absences_around(
    session: Session, runs: Iterable[str | None], moment: datetime
) -> list[Absence]:
    """What belongs to no run is always partly here, so it counts only if that time is not."""
    return [each for each in absences(session, runs) if each.run or moment <= each.until]


def restore_command(run: str | None) -> str:
    """Safe to paste into a shell, whatever the run is called."""
    if run is None:
        return "runwatch restore --unattributed"
    return f"runwatch restore {'-- ' if run.startswith('-') else ''}{_for_shell(run)}"


def _for_shell(text: str) -> str:
    if text.isprintable():
        return shlex.quote(text)
    spelled = (chr(b) if b < 128 and chr(b).isalnum() else f"\\x{b:02x}" for b in text.encode())
    return f"$'{''.join(spelled)}'"
