"""Explore's results as CSV, masked, and with no cell that a spreadsheet would run."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime

import duckdb
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from runwatch import words
from runwatch.dashboard.address import Address
from runwatch.dashboard.context import LATEST, Context
from runwatch.dashboard.event_search import Cursor, events_around
from runwatch.dashboard.pages import explore, sql
from runwatch.events.limits import TEXT_CHARS
from runwatch.monitor.monitor import Monitor
from runwatch.store import readonly

TIME_LIMIT_S = 30
EVENT_COLUMNS = (
    "ts", "type", "run", "agent", "sensor", "tool", "status", "text", "output", "src_ip", "host",
    "dest_ip", "dest_port", "destination", "zone", "bytes_out", "bytes_in",
)  # fmt: skip
# A spreadsheet set to another separator starts a cell after ; or a tab, or on a new line.
_FORMULA_START = re.compile(r"""(?:^|(?<=[;\t\n]))(?=[ "]{0,64}+[=+\-@＝＋－＠])""")
_LEADING_SPACE = re.compile(r"^(?=\s)")


def export_routes(monitor: Callable[[], Monitor]) -> list[Route]:
    def events(request: Request) -> Response:
        address, mask = Address("explore", dict(request.query_params)), monitor().redactor.masked
        if problems := address.problems():
            return PlainTextResponse("\n".join(problems), 400)
        try:
            with monitor().database.reading(TIME_LIMIT_S) as session:
                only = explore.filter_of(
                    Context(monitor(), session, address, datetime.now(UTC), mask)
                )
                events = events_around(
                    session, only, Cursor(LATEST), explore.CSV_ROWS, 0, TEXT_CHARS
                )
        except duckdb.InterruptException:
            return PlainTextResponse(f"This took over {TIME_LIMIT_S} s: narrow the search.", 400)
        rows = ([row[column] for column in EVENT_COLUMNS] for row in reversed(events.rows))
        return _download("events", EVENT_COLUMNS, rows, address, mask, cut=bool(events.earlier))

    def query(request: Request) -> Response:
        address, most = Address("sql", dict(request.query_params)), explore.CSV_ROWS
        try:
            asked = address.text("sql") or ""
            answer = readonly.first_rows(monitor().database, asked, most + 1, TIME_LIMIT_S)
        except readonly.QueryError as error:
            return PlainTextResponse(monitor().redactor.masked(str(error)), 400)
        mask, cut = monitor().redactor.masked, len(answer.rows) > most
        return _download("query", answer.columns, answer.rows[:most], address, mask, cut=cut)

    return [Route("/runwatch/events.csv", events), Route("/runwatch/query.csv", query)]


def escape_formulas(text: str) -> str:
    lines = text.replace("\r\n", "\n").split("\n")
    shown = "\n".join("\t".join(map(words.visible, line.split("\t"))) for line in lines)
    return _LEADING_SPACE.sub("'", _FORMULA_START.sub("'", shown))


def _download(
    name: str,
    columns: Sequence[str],
    rows: Iterable[Sequence[object]],
    address: Address,
    mask: Callable[[str], str],
    *,
    cut: bool,
) -> Response:
    zone, text = address.zone, io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    for row in (columns, *rows):
        cells = (sql.cell_of(value, zone) for value in row)
        writer.writerow(
            escape_formulas(mask(cell)) if isinstance(cell, str) else cell for cell in cells
        )
    file = f"runwatch-{name}{f'-first-{explore.CSV_ROWS}' if cut else ''}.csv"
    headers = {"Content-Disposition": f'attachment; filename="{file}"'}
    # Without the byte-order mark, Excel reads UTF-8 as the local code page.
    body = text.getvalue().encode("utf-8-sig", errors="replace")
    return Response(body, media_type="text/csv; charset=utf-8", headers=headers)
