"""`runwatch import`."""

import io
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import IO, Annotated, Any, Literal

import duckdb
import typer
from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, Progress, TextColumn, TimeRemainingColumn

from runwatch import words
from runwatch.cli.options import AsJson, CommandError, Config, Db, Url
from runwatch.cli.output import print_json, say, warn
from runwatch.cli.remote import Remote, reached
from runwatch.consumers.importing import import_stream
from runwatch.events.limits import MEGABYTE
from runwatch.monitor.monitor import Monitor, tune_interpreter
from runwatch.monitor.status import status_of
from runwatch.policy.sources import IMPORT_SOURCE
from runwatch.policy.watching import PolicyFile
from runwatch.store.batch import Receipt
from runwatch.store.database import DEFAULT_DATABASE, Database

Store = Callable[[io.RawIOBase, str], Receipt]


def import_files(
    files: Annotated[
        list[Path],
        typer.Argument(
            metavar="FILE...",
            exists=True,
            dir_okay=False,
            allow_dash=True,
            help="JSON events, gzipped or not; - is standard input.",
        ),
    ],
    format_name: Annotated[Literal["auto", "native"], typer.Option("--format")] = "auto",
    run: Annotated[str | None, typer.Option(help="The run of events that name none.")] = None,
    as_json: AsJson = False,
    db: Db = DEFAULT_DATABASE,
    config: Config = None,
    url: Url = None,
) -> None:
    """Store files, and run the rules over them. A file imported twice is stored once."""
    policy_file = PolicyFile(config)
    with reached(db, url, read_only=False) as place:
        if isinstance(place, Remote):
            if config:
                warn("a server holds the database, and judges by its own policy file")
            receipts = _store_all(files, partial(_upload, place, run))
            alerts = place.get("status")["alerts"]
        else:
            with _local_store(place, policy_file, run) as store:
                receipts = _store_all(files, store)
            alerts = status_of(place)["alerts"]
    total = Receipt()
    for name, receipt in receipts:
        total.add(receipt)
        if not as_json:
            _report(name, receipt)
    if as_json:
        print_json({**asdict(total), "alerts": alerts})
    else:
        say(
            "unresolved alerts: " + ", ".join(f"{n:,} {severity}" for severity, n in alerts.items())
        )
    if not total.complete or any(r.rejected and not r.accepted + r.duplicate for _, r in receipts):
        raise typer.Exit(1)


@contextmanager
def _local_store(database: Database, policy_file: PolicyFile, run: str | None) -> Iterator[Store]:
    monitor = Monitor(database, policy_file, live=False)
    decoder = monitor.decoder(IMPORT_SOURCE, run)
    tune_interpreter()
    monitor.start()
    try:
        yield lambda stream, name: import_stream(stream, name, decoder, monitor.inbox)
    except duckdb.Error as error:
        raise CommandError(f"{words.first_line(error)}; import again to store the rest") from None
    finally:
        monitor.stop()
    if problem := monitor.problem():
        raise CommandError(problem)


def _upload(server: Remote, run: str | None, stream: io.RawIOBase, name: str) -> Receipt:
    chunks = iter(partial(stream.read, MEGABYTE), b"")
    return Receipt(**server.post("import", params={"name": name, "run": run}, data=chunks))


def _store_all(files: list[Path], store: Store) -> list[tuple[str, Receipt]]:
    columns = TextColumn("{task.description}", markup=False), BarColumn(), DownloadColumn()
    console, receipts = Console(stderr=True), []
    with Progress(
        *columns, TimeRemainingColumn(), console=console, transient=True,
        disable=not console.is_terminal,
    ) as progress:  # fmt: skip
        for path in files:
            piped = str(path) == "-"
            name = "standard input" if piped else words.visible(str(path))
            with ExitStack() as stack:
                try:
                    file = sys.stdin.buffer if piped else stack.enter_context(path.open("rb"))
                except OSError as error:
                    raise CommandError(f"{path}: {error.strerror}") from None
                task = progress.add_task(name, total=None if piped else path.stat().st_size or None)
                receipts.append(
                    (name, store(_Counted(file, partial(progress.advance, task)), name))
                )
    return receipts


def _report(name: str, receipt: Receipt) -> None:
    say(
        f"{name}: {receipt.accepted:,} stored, {receipt.duplicate:,} already there, "
        f"{receipt.skipped:,} skipped, {receipt.rejected:,} rejected"
    )
    for reject in receipt.reasons:
        warn(f"  {reject['position']}: {reject['reason']}")
    if receipt.rejected > len(receipt.reasons):
        warn('  for the rest: runwatch query "SELECT * FROM rejects"')


class _Counted(io.RawIOBase):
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
