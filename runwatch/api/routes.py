"""The API. The guard has already checked the token that each path needs."""

import asyncio
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Annotated

import msgspec
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Route

from runwatch.api.intake import IntakeRoutes
from runwatch.api.metrics import exposition
from runwatch.monitor.monitor import Monitor
from runwatch.monitor.status import alerts_of, status_of
from runwatch.store import readonly


class Question(msgspec.Struct):
    sql: str


class Acknowledgement(msgspec.Struct):
    by: Annotated[str, msgspec.Meta(min_length=1, max_length=80)] = "operator"
    note: Annotated[str, msgspec.Meta(max_length=4_000)] | None = None


def api_routes(monitor: Callable[[], Monitor]) -> list[Route]:
    intake = IntakeRoutes(monitor)

    async def healthz(_: Request) -> Response:
        healthy = monitor().problem() is None
        return PlainTextResponse("ok\n" if healthy else "unhealthy\n", 200 if healthy else 503)

    def status(_: Request) -> Response:
        return JSONResponse(status_of(monitor().database, monitor()))

    def metrics(_: Request) -> Response:
        text = exposition(status_of(monitor().database, monitor()))
        return Response(text, media_type=CONTENT_TYPE_LATEST)

    def alerts(request: Request) -> Response:
        resolved = request.query_params.get("resolved") != "false"
        return JSONResponse(alerts_of(monitor().database, resolved=resolved))

    async def acknowledge(request: Request) -> Response:
        try:
            given = msgspec.json.decode(await request.body() or b"{}", type=Acknowledgement)
        except (msgspec.MsgspecError, UnicodeDecodeError) as error:
            return _error(400, f'send {{"by": "name", "note": "…"}}: {error}')
        alert, writer = min(request.path_params["id"], 2**62), monitor().writer
        taken = writer.call(
            lambda: writer.engine.acknowledge(alert, given.by, given.note, datetime.now(UTC))
        )
        if not await asyncio.wrap_future(taken):
            return _error(404, f"there is no unresolved alert {alert}")
        return JSONResponse({"id": alert, "state": "acknowledged", "owner": given.by})

    async def query(request: Request) -> Response:
        try:
            question = msgspec.json.decode(await request.body(), type=Question)
            answer = await run_in_threadpool(readonly.ask, monitor().database, question.sql)
        except (msgspec.MsgspecError, UnicodeDecodeError) as error:
            return _error(400, f'send {{"sql": "SELECT …"}}: {error}')
        except readonly.QueryError as error:
            return _error(400, str(error))
        return Response(msgspec.json.encode(answer), media_type="application/json")

    async def unknown(request: Request) -> Response:
        # Streamlit would answer 200 with its page, which a script would take for success.
        return _error(404, f"there is no such route for {request.method}")

    anything = ["GET", "POST", "PUT", "PATCH", "DELETE"]
    return [
        Route("/healthz", healthz),
        Route("/metrics", metrics),
        Route("/api/v1/events", intake.events, methods=["POST"]),
        Route("/v1/traces", intake.traces, methods=["POST"]),
        Route("/api/v1/import", intake.import_file, methods=["POST"]),
        Route("/api/v1/query", query, methods=["POST"]),
        Route("/api/v1/status", status),
        Route("/api/v1/alerts", alerts),
        Route("/api/v1/alerts/{id:int}/ack", acknowledge, methods=["POST"]),
        Route("/api/{rest:path}", unknown, methods=anything),
        Route("/v1/{rest:path}", unknown, methods=anything),
    ]


def _error(status: int, reason: str) -> Response:
    return JSONResponse({"error": reason}, status)
