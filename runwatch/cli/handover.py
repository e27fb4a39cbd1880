"""Write and accept handovers from a terminal."""

import getpass
import sys
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import msgspec
import typer

from runwatch.cli.options import AsJson, By, CommandError, Config, Db, Id, Url
from runwatch.cli.output import moment, print_json, print_table, say, warn
from runwatch.cli.redaction import redactor_of
from runwatch.cli.remote import RefusedError, Remote, working_on
from runwatch.handover import storage
from runwatch.handover.storage import HandoverError, NoSuchHandoverError, Texts
from runwatch.policy.file import PolicyFile
from runwatch.policy.loader import PolicyError
from runwatch.policy.model import Policy
from runwatch.store.database import DEFAULT_DATABASE, Database
from runwatch.store.readonly import plain

if TYPE_CHECKING:
    from runwatch.handover.writer import Format, HandoverWriter

_FORMATS: dict[str, "Format"] = {".html": "html", ".png": "png", ".pdf": "pdf", ".md": "md"}
_STANDARD_OUTPUT = Path("-")
_working_on = partial(
    working_on,
    absent=(NoSuchHandoverError,),
    refused=(HandoverError, RefusedError, msgspec.ValidationError),
)

Outputs = Annotated[
    list[Path],
    typer.Option(
        "--output",
        "-o",
        metavar="FILE",
        dir_okay=False,
        readable=False,
        help="A .html, .png, .pdf or .md file; - prints Markdown. Repeatable.",
    ),
]
Since = Annotated[
    str | None,
    typer.Option(
        metavar="8h|TIME", help="A duration or a time. 8h; with --by, the last handover's end."
    ),
]
Zone = Annotated[
    str | None, typer.Option(help="Such as Europe/Berlin; the policy's handover.zone, or UTC.")
]
Giver = Annotated[
    str | None, typer.Option("--by", help="Hand over in this name: keep it, to be accepted.")
]
Kept = Annotated[
    int | None,
    typer.Option("--id", min=1, max=2**62, help="Export this kept handover, as it was written."),
]


def add_commands(app: typer.Typer) -> None:
    app.command()(handover)
    app.command()(handovers)
    app.command()(accept)


def handover(
    outputs: Outputs,
    since: Since = None,
    until: Annotated[str | None, typer.Option(metavar="TIME", help="Now by default.")] = None,
    runs: Annotated[
        list[str] | None, typer.Option("--run", metavar="NAME", help="Only this run. Repeatable.")
    ] = None,
    zone: Zone = None,
    by: Giver = None,
    notes: Annotated[str | None, typer.Option(help="For whoever comes next.")] = None,
    kept: Kept = None,
    first_screen: Annotated[
        bool, typer.Option("--first-screen", help="End a PNG after the verdict and the to-dos.")
    ] = False,
    db: Db = DEFAULT_DATABASE,
    config: Config = None,
    url: Url = None,
) -> None:
    """Export a shift's verdict, to-dos and detail. With --by it is also kept, to be accepted."""
    from runwatch.handover.browser import BrowserError, find_browser
    from runwatch.handover.writer import exported

    given = {"by": by, "notes": notes, "since": since, "until": until, "runs": runs, "zone": zone}
    asked = {key: value for key, value in given.items() if value is not None}
    if kept and asked:
        raise typer.BadParameter(
            "with --id nothing else can be chosen: a kept handover never changes"
        )
    # All that can be known to fail does so before anything is kept.
    kinds = {path: _format_of(path) for path in outputs}
    setting = _browser_setting(config)
    try:
        if {"png", "pdf"} & set(kinds.values()):
            find_browser(setting)
        with _working_on(db, url, read_only=by is None) as place:
            if isinstance(place, Remote):
                entry, texts = _from_server(place, asked, kept)
            else:
                entry, texts = _from_file(_desk(place, config), asked, kept)
        if by is not None:
            warn(f"kept as handover {entry['id']}; to take over: runwatch accept {entry['id']}")
        for path, kind in kinds.items():
            _save(exported(texts, kind, setting, first_screen=first_screen), path)
    except BrowserError as error:
        raise CommandError(str(error)) from None
    if _STANDARD_OUTPUT not in kinds:
        say(f"{entry['word']}: {entry['verdict']}")


def handovers(
    as_json: AsJson = False, db: Db = DEFAULT_DATABASE, config: Config = None, url: Url = None
) -> None:
    """List the kept handovers, newest first, and who accepted each."""
    with _working_on(db, url, read_only=True) as place:
        if isinstance(place, Remote):
            listed = place.get("handovers")
        else:
            with place.reading() as session:
                listed = plain(storage.kept(session))
    if as_json:
        print_json(listed)
        return
    print_table(
        ("id", "since (UTC)", "until (UTC)", "from", "accepted by", "verdict"),
        (
            (it["id"], moment(it["since"]), moment(it["until"]), it["who"], it["accepted_by"],
             f"{it['word']}: {it['verdict']}")
            for it in listed
        ),
    )  # fmt: skip
    for entry in listed:
        for problem in entry["unsent"]:
            warn(f"handover {entry['id']} has not reached {problem}")


def accept(
    kept: Id, by: By = None, db: Db = DEFAULT_DATABASE, config: Config = None, url: Url = None
) -> None:
    """Accept a kept handover, which puts you on shift."""
    from runwatch.handover.period import Name

    who = getpass.getuser() if by is None else by
    with _working_on(db, url) as place:
        if isinstance(place, Remote):
            entry = place.post(f"handovers/{kept}/accept", json={"by": who})
        else:
            desk = _desk(place, config)
            entry = desk.accept(kept, msgspec.convert(who, Name), datetime.now(UTC))
    say(f"{entry['accepted_by']} has accepted handover {kept}")
    for number, todo in enumerate(entry["todos"], 1):
        say(f"{number}. {todo}")


def _browser_setting(config: Path | None) -> str | None:
    """Working through a server must not need the secrets that its policy takes from variables."""
    try:
        return (PolicyFile(config).policy or Policy()).handover.browser
    except PolicyError:
        return None


def _desk(database: Database, config: Path | None) -> "HandoverWriter":
    from runwatch.handover.writer import HandoverWriter

    policy = PolicyFile(config).policy or Policy()
    return HandoverWriter(database, policy, redactor_of(database, config).masked)


def _from_server(server: Remote, asked: dict[str, Any], kept: int | None) -> tuple[Any, Texts]:
    if "by" in asked:
        kept = server.post("handovers", json=asked)["id"]
    told = server.get(f"handovers/{kept}") if kept else server.post("handovers/report", json=asked)
    return told, Texts(told["html"], told["markdown"], library="")


def _from_file(
    desk: "HandoverWriter", asked: dict[str, Any], kept: int | None
) -> tuple[Any, Texts]:
    from runwatch.handover.period import Request

    request, now = msgspec.convert(asked, Request), datetime.now(UTC)
    if "by" in asked:
        kept = desk.hand_over(request, now)["id"]
    if kept is None:
        draft = desk.report(request, now)
        return draft.entry, draft.texts
    with desk.database.reading() as session:
        return storage.entry_of(session, kept), storage.texts_of(session, kept)


def _format_of(path: Path) -> "Format":
    if path == _STANDARD_OUTPUT:
        return "md"
    if path.suffix.lower() not in _FORMATS:
        raise typer.BadParameter(f"{path}: the name must end in .html, .png, .pdf or .md")
    if not path.parent.is_dir():
        raise typer.BadParameter(f"{path}: there is no folder {path.parent}")
    return _FORMATS[path.suffix.lower()]


def _save(content: bytes, path: Path) -> None:
    if path == _STANDARD_OUTPUT:
        sys.stdout.buffer.write(content)
        return
    try:
        path.write_bytes(content)
    except OSError as error:
        raise CommandError(f"cannot write {path}: {error.strerror}") from None
    warn(f"wrote {path}")
