"""How a command reaches the data. `connect` gives it a `Backend`, on the file or over HTTP."""

import io
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import duckdb
import msgspec
import typer

from runwatch import queries, words
from runwatch.api import access
from runwatch.archive import backup
from runwatch.archive.maintenance import Maintenance
from runwatch.cli.http_client import HttpClient
from runwatch.cli.options import CommandError
from runwatch.cli.output import warn
from runwatch.consumers.imports import import_stream
from runwatch.events.limits import MEGABYTE
from runwatch.monitor.monitor import tune_interpreter
from runwatch.notify.redaction import Redactor
from runwatch.operations.context import Context
from runwatch.operations.registry import Operation, OperationError
from runwatch.operations.status import query
from runwatch.policy.file import PolicyFile
from runwatch.policy.imports import ImportChoices
from runwatch.policy.loader import PolicyError
from runwatch.policy.model import Policy
from runwatch.store.batch import Receipt
from runwatch.store.database import Database, DatabaseInUseError

# A server that has just taken the database needs a moment before it announces its address.
STARTUP_TIMEOUT_S = 10

# Stores one file, given its content and its name.
Importer = Callable[[io.RawIOBase, str, ImportChoices], Receipt]


class Backend(ABC):
    """Importing and backing up move whole files, so they are methods and not operations."""

    is_server: bool

    def __init__(self, path: Path, config: Path | None) -> None:
        self._path, self._config = path, config

    @abstractmethod
    def call(self, operation: Operation, /, **fields: Any) -> Any:
        """The operation's JSON result. A field that is None is left out."""

    @abstractmethod
    def importer(self) -> AbstractContextManager[Importer]: ...

    @abstractmethod
    def back_up(self, file: Path) -> backup.Backup: ...

    def rows(self, statement: str) -> list[list[Any]]:
        """Those of a statement in queries/ that takes no parameter."""
        return list(self.call(query, sql=queries.sql(statement))["rows"])

    @cached_property
    def redactor(self) -> Redactor:
        """The policy file may be broken or elsewhere, so the database names its canaries too."""
        secrets = [token for (token,) in self.rows("store/seen_canaries")]
        secrets += access.known_tokens(self._path).values()
        with suppress(PolicyError):
            secrets += (PolicyFile(self._config).policy or Policy()).secrets()
        return Redactor(secrets)


class LocalBackend(Backend):
    is_server = False

    def __init__(self, database: Database, config: Path | None, folder: Path | None) -> None:
        super().__init__(database.path, config)
        self._context = Context(database, config, folder, lambda: self.redactor)

    def call(self, operation: Operation, /, **fields: Any) -> Any:
        return operation.run(self._context, operation.parse(_given(fields)))

    @contextmanager
    def importer(self) -> Iterator[Importer]:
        with self._context.offline_monitor() as monitor:
            tune_interpreter()
            try:
                Maintenance(monitor).archiver.backfill_keys()
                yield lambda stream, name, choices: import_stream(
                    stream, name, monitor.import_decoder(choices), monitor.inbox
                )
            except (duckdb.Error, OSError) as error:
                cause = words.first_line(error)
                raise CommandError(f"{cause}; import again to store the rest") from None
        if problem := monitor.problem():
            raise CommandError(problem)

    def back_up(self, file: Path) -> backup.Backup:
        return backup.back_up(self._context.database, file)


class HttpBackend(Backend):
    is_server = True

    def __init__(self, url: str, path: Path, config: Path | None, folder: Path | None) -> None:
        super().__init__(path, config)
        self._client = HttpClient(url, access.known_tokens(path).get(access.OPERATOR_VARIABLE))
        if folder:
            raise typer.BadParameter(
                "a running server uses only its own archive: leave out --folder, and set folder "
                "in the policy's [retention] table"
            )

    def call(self, operation: Operation, /, **fields: Any) -> Any:
        route, fields = operation.path.format(id=fields.pop("id", None)), _given(fields)
        if operation.is_job:
            return self._client.run_job(route, fields)["result"]
        if operation.method == "GET":
            return self._client.request("GET", route, params=fields)
        return self._client.request("POST", route, json=fields)

    def importer(self) -> AbstractContextManager[Importer]:
        if self._config:
            warn("a server holds the database, and uses its own policy file")
        return nullcontext(self._upload)

    def back_up(self, file: Path) -> backup.Backup:
        job = self._client.run_job("backup", {})
        made = msgspec.convert(job["result"], backup.Backup)
        backup.receive(file, made, partial(self._client.download, f"backup/{job['job']}"))
        return made

    def _upload(self, stream: io.RawIOBase, name: str, choices: ImportChoices) -> Receipt:
        chunks = iter(partial(stream.read, MEGABYTE), b"")
        parameters = {"name": name, **msgspec.to_builtins(choices)}
        return Receipt(**self._client.request("POST", "import", params=parameters, data=chunks))


@contextmanager
def connect(
    db: Path,
    url: str | None,
    config: Path | None,
    *,
    write: bool = False,
    create: bool = False,
    folder: Path | None = None,
    memory: str | None = None,
) -> Iterator[Backend]:
    """To the server that `url` names or that holds `db`, and otherwise to `db` itself.

    A bad request ends the command with status 2, and any other failed operation with status 1.
    """
    if not (url or create or db.exists()):
        raise CommandError(f"there is no database at {db}; name one with --db")
    found = url or _database_or_its_url(db, not (write or create), memory)
    try:
        if isinstance(found, str):
            yield HttpBackend(found, db, config, folder)
        else:
            with closing(found):
                yield LocalBackend(found, config, folder)
    except OperationError as error:
        raise (typer.BadParameter if error.status == 400 else CommandError)(str(error)) from None


def _database_or_its_url(path: Path, read_only: bool, memory: str | None) -> Database | str:
    deadline = time.monotonic() + STARTUP_TIMEOUT_S
    while True:
        try:
            return Database(path, read_only=read_only, memory=memory)
        except DatabaseInUseError as in_use:
            server = access.announced(path)
            if server and in_use.holder in (None, server[1]):
                return server[0]
            if time.monotonic() > deadline:
                raise
            time.sleep(0.2)


def _given(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}
