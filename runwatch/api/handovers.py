"""The routes that write, fetch and accept handovers."""

from collections.abc import Awaitable, Callable
from datetime import UTC, datetime

import msgspec
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from runwatch.api.errors import refusal
from runwatch.api.identity import signed
from runwatch.api.paths import id_in
from runwatch.handover import period, storage
from runwatch.handover.browser import BrowserError, NoBrowserError
from runwatch.handover.shift_timer import ShiftTimer
from runwatch.handover.storage import HandoverError, NoSuchHandoverError
from runwatch.handover.writer import Format, HandoverWriter, exported, file_name
from runwatch.store.readonly import plain

_MEDIA_TYPES: dict[Format, str] = {
    "html": "text/html",
    "png": "image/png",
    "pdf": "application/pdf",
    "md": "text/markdown",
}

_Work = Callable[[HandoverWriter, Request, bytes], Response]


class _Acceptance(msgspec.Struct, forbid_unknown_fields=True):
    by: period.Name | None = None


def handover_routes(schedule: Callable[[], ShiftTimer]) -> list[Route]:
    def answering(work: _Work) -> Callable[[Request], Awaitable[Response]]:
        async def answer(request: Request) -> Response:
            try:
                body = await request.body() or b"{}"
                return await run_in_threadpool(work, schedule().writer, request, body)
            except (msgspec.MsgspecError, UnicodeDecodeError) as error:
                return refusal(400, f'send JSON such as {{"by": "night-shift"}}: {error}')
            except HandoverError as error:
                return refusal(404 if isinstance(error, NoSuchHandoverError) else 400, str(error))
            except BrowserError as error:
                return refusal(501 if isinstance(error, NoBrowserError) else 500, str(error))

        return answer

    return [
        Route("/api/v1/handovers", answering(_listed), methods=["GET"]),
        Route("/api/v1/handovers", answering(_written), methods=["POST"]),
        Route("/api/v1/handovers/report", answering(_report), methods=["POST"]),
        Route("/api/v1/handovers/{id:int}", answering(_whole)),
        Route("/api/v1/handovers/{id:int}.{format}", answering(_file)),
        Route("/api/v1/handovers/{id:int}/accept", answering(_accepted), methods=["POST"]),
    ]


def _listed(desk: HandoverWriter, request: Request, _: bytes) -> Response:
    limit = request.query_params.get("limit", "50")
    if not (limit.isascii() and limit.isdigit() and len(limit) < 10):
        raise HandoverError(f"limit: {limit!r} is not a number of handovers")
    with desk.database.reading() as session:
        return JSONResponse(plain(storage.kept(session, int(limit))))


def _written(desk: HandoverWriter, request: Request, body: bytes) -> Response:
    asked = signed(request, msgspec.json.decode(body, type=period.Request))
    return JSONResponse(plain(desk.hand_over(asked, datetime.now(UTC))))


def _report(desk: HandoverWriter, request: Request, body: bytes) -> Response:
    asked = signed(request, msgspec.json.decode(body, type=period.Request))
    draft = desk.report(asked, datetime.now(UTC))
    return JSONResponse(plain(draft.entry) | _texts(draft.texts))


def _whole(desk: HandoverWriter, request: Request, _: bytes) -> Response:
    with desk.database.reading() as session:
        entry = storage.entry_of(session, id_in(request))
        return JSONResponse(plain(entry) | _texts(storage.texts_of(session, id_in(request))))


def _file(desk: HandoverWriter, request: Request, _: bytes) -> Response:
    kind = request.path_params["format"]
    if kind not in _MEDIA_TYPES:
        return refusal(404, f"a handover comes as {', '.join(_MEDIA_TYPES)}")
    with desk.database.reading() as session:
        entry, texts = (
            storage.entry_of(session, id_in(request)),
            storage.texts_of(session, id_in(request)),
        )
    how = "inline" if kind in ("html", "png") else "attachment"
    first_screen = request.query_params.get("first_screen") == "true"
    return Response(
        exported(texts, kind, desk.policy.handover.browser, first_screen=first_screen),
        media_type=_MEDIA_TYPES[kind],
        headers={"Content-Disposition": f'{how}; filename="{file_name(entry, kind)}"'},
    )


def _accepted(desk: HandoverWriter, request: Request, body: bytes) -> Response:
    by = signed(request, msgspec.json.decode(body, type=_Acceptance)).by
    return JSONResponse(plain(desk.accept(id_in(request), by, datetime.now(UTC))))


def _texts(texts: storage.Texts) -> dict[str, str]:
    return {"html": texts.page, "markdown": texts.markdown}
