"""The API. The guard has already checked the token that each path needs."""

from collections.abc import Callable
from typing import Any

import msgspec
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Route

from runwatch.api.alerts import alert_routes
from runwatch.api.boundaries import boundary_routes
from runwatch.api.errors import refusal
from runwatch.api.identity import USER
from runwatch.api.intake import IntakeRoutes
from runwatch.api.metrics import exposition
from runwatch.archive import disk
from runwatch.monitor import alert_requests
from runwatch.monitor.monitor import Monitor
from runwatch.monitor.status import status_of
from runwatch.store import readonly


class Question(msgspec.Struct):
    sql: str


Acknowledgement = alert_requests.Request  # only for callers


def api_routes(
    monitor: Callable[[], Monitor], forecast: Callable[[], disk.Forecast | None] = lambda: None
) -> list[Route]:
    intake = IntakeRoutes(monitor)

    def standing() -> dict[str, Any]:
        database = monitor().database
        return status_of(database, monitor()) | {"disk": disk.figures_of(database, forecast())}

    async def healthz(_: Request) -> Response:
        healthy = monitor().problem() is None
        return PlainTextResponse("ok\n" if healthy else "unhealthy\n", 200 if healthy else 503)

    def status(_: Request) -> Response:
        return JSONResponse(standing())

    def metrics(_: Request) -> Response:
        return Response(exposition(standing()), media_type=CONTENT_TYPE_LATEST)

    async def query(request: Request) -> Response:
        try:
            question = msgspec.json.decode(await request.body(), type=Question)
            answer = await run_in_threadpool(readonly.ask, monitor().database, question.sql)
        except (msgspec.MsgspecError, UnicodeDecodeError) as error:
            return refusal(400, f'send {{"sql": "SELECT …"}}: {error}')
        except readonly.QueryError as error:
            return refusal(400, str(error))
        return Response(msgspec.json.encode(answer), media_type="application/json")

    async def user(request: Request) -> Response:
        name = request.scope.get(USER)
        return JSONResponse({"user": name}, headers={"Cache-Control": "no-store"})

    async def unknown(request: Request) -> Response:
        # Streamlit would answer 200 with its page, which a script would take for success.
        return refusal(404, f"there is no such route for {request.method}")

    anything = ["GET", "POST", "PUT", "PATCH", "DELETE"]
    return [
        Route("/healthz", healthz),
        Route("/metrics", metrics),
        Route("/api/v1/events", intake.events, methods=["POST"]),
        Route("/v1/traces", intake.traces, methods=["POST"]),
        Route("/api/v1/import", intake.import_file, methods=["POST"]),
        Route("/api/v1/query", query, methods=["POST"]),
        Route("/api/v1/status", status),
        Route("/api/v1/user", user),
        *alert_routes(monitor),
        *boundary_routes(monitor),
        Route("/api/{rest:path}", unknown, methods=anything),
        Route("/v1/{rest:path}", unknown, methods=anything),
    ]
