"""`runwatch import`."""

import io
import sys
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import IO, Annotated, Any

import typer
from msgspec.structs import replace

from runwatch import words
from runwatch.cli import options
from runwatch.cli.backend import Importer, connect
from runwatch.cli.options import AsJson, CommandError, Config, Db, Url
from runwatch.cli.output import print_json, say, warn
from runwatch.consumers.followed_file import printable_path
from runwatch.operations.status import get_status
from runwatch.policy.file import PolicyFile
from runwatch.policy.imports import ImportChoices, import_settings
from runwatch.policy.model import DateOrder, Policy
from runwatch.store.batch import Receipt
from runwatch.store.database import DEFAULT_DATABASE

commands = typer.Typer()

# DuckDB keeps all that it writes in memory, up to its limit, and an import reads little of it back.
DATABASE_MEMORY = "384MB"


@commands.command("import")
def import_files(
    files: Annotated[list[Path], options.Files],
    format_name: options.Format = "auto",
    run: Annotated[str | None, typer.Option(help="The run of events that name none.")] = None,
    as_json: AsJson = False,
    db: Db = DEFAULT_DATABASE,
    config: Config = None,
    url: Url = None,
    source: options.SourceName = None,
    logformat: Annotated[str | None, typer.Option(help="Squid's logformat, if custom.")] = None,
    timezone: Annotated[str | None, typer.Option(help="The zone of times that name none.")] = None,
    year: Annotated[
        int | None, typer.Option(min=1990, max=9999, help="The year of syslog times.")
    ] = None,
    date_order: Annotated[DateOrder | None, typer.Option(help="The order of dates in CSV.")] = None,
    at: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="The time of records with none; by default the file's."),
    ] = None,
) -> None:
    """Store files, and run the rules over them. A file imported twice is stored once."""
    choices = ImportChoices(
        source=source, format=format_name, run=run, logformat=logformat, timezone=timezone,
        year=year, date_order=date_order, at=at,
    )  # fmt: skip
    # A bad policy or option fails before a database is made. A server knows its own sources.
    PolicyFile(config)
    import_settings(Policy(), replace(choices, source=None))
    choices.written()
    with connect(db, url, config, create=True, memory=DATABASE_MEMORY) as backend:
        with backend.importer() as store:
            receipts = _store_all(files, choices, store)
        alerts = backend.call(get_status)["alerts"]
    total = Receipt()
    for name, receipt in receipts:
        total.add(receipt)
        if not as_json:
            _report(name, receipt, run)
    if as_json:
        print_json({**asdict(total), "alerts": alerts})
    else:
        say(
            "unresolved alerts: " + ", ".join(f"{n:,} {severity}" for severity, n in alerts.items())
        )
    if not total.complete or any(r.rejected and not r.accepted + r.duplicate for _, r in receipts):
        raise typer.Exit(1)


def _store_all(
    files: list[Path], choices: ImportChoices, store: Importer
) -> list[tuple[str, Receipt]]:
    from rich.console import Console  # slow to import
    from rich.progress import BarColumn, DownloadColumn, Progress, TextColumn, TimeRemainingColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), DownloadColumn()
    console, receipts = Console(stderr=True), []
    with Progress(
        *columns, TimeRemainingColumn(), console=console, transient=True,
        disable=not console.is_terminal,
    ) as progress:  # fmt: skip
        for path in sorted(files, key=_names_first):
            piped = str(path) == "-"
            name = "standard input" if piped else words.visible(str(path))
            with ExitStack() as stack:
                try:
                    file = sys.stdin.buffer if piped else stack.enter_context(path.open("rb"))
                except OSError as error:
                    raise CommandError(f"{path}: {error.strerror}") from None
                task = progress.add_task(name, total=None if piped else path.stat().st_size or None)
                counted = _ProgressReader(file, partial(progress.advance, task))
                receipts.append(
                    (name, store(counted, name, choices if piped else _choices_for(path, choices)))
                )
    return receipts


def _names_first(path: Path) -> int:
    """Any order gives the same result. In this one, Zeek's connections are classified only once."""
    return {"dns": 1, "http": 2, "ssl": 2, "conn": 3}.get(path.name.partition(".")[0], 0)


def _choices_for(path: Path, choices: ImportChoices) -> ImportChoices:
    at = choices.at or str(path.stat().st_mtime_ns)
    return replace(choices, at=at, path=printable_path(path.absolute()))


def _report(name: str, receipt: Receipt, wanted: str | None) -> None:
    read_as = f" (read as {', '.join(receipt.formats)})" if receipt.formats else ""
    say(
        f"{name}: {receipt.accepted:,} stored, {receipt.duplicate:,} already there, "
        f"{receipt.skipped:,} skipped, {receipt.rejected:,} rejected{read_as}"
    )
    for run in receipt.runs.values():
        kept = (
            f", the name that it already has, rather than {wanted}"
            if wanted not in (None, run)
            else ""
        )
        say(f"  in the run {run}{kept}")
    for reason, count in Counter(receipt.skip_reasons).most_common():
        say(f"  skipped {count:,}: {reason}")
    for reject in receipt.reasons:
        warn(f"  {reject['position']}: {reject['reason']}")
    if receipt.rejected > len(receipt.reasons):
        warn('  for the rest: runwatch query "SELECT * FROM rejects"')


class _ProgressReader(io.RawIOBase):
    def __init__(self, file: IO[bytes], advance: Callable[[int], None]) -> None:
        self._file = file
        self._advance = advance

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._file.read(len(buffer))
        buffer[: len(data)] = data
        self._advance(len(data))
        return len(data)
