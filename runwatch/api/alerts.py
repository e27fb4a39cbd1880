"""The routes that read and handle alerts."""

from collections.abc import Callable
from functools import partial
from typing import get_args

import msgspec
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from runwatch.alerts.triage import NoSuchAlertError, Operation, TriageError
from runwatch.api.errors import refusal
from runwatch.api.identity import signed
from runwatch.api.paths import id_in
from runwatch.monitor import alert_requests
from runwatch.monitor.monitor import Monitor


def alert_routes(monitor: Callable[[], Monitor]) -> list[Route]:
    def answer(request: Request, found: object) -> Response:
        is_masked = request.query_params.get("masked") == "true"
        return JSONResponse(monitor().redactor.throughout(found) if is_masked else found)

    def alerts(request: Request) -> Response:
        asked = request.query_params
        found = alert_requests.listed(
            monitor().database,
            resolved=asked.get("resolved") != "false",
            run=asked.get("run"),
            agent=asked.get("agent"),
        )
        return answer(request, found)

    def alert(request: Request) -> Response:
        try:
            return answer(
                request, alert_requests.told(monitor().database, id_in(request), monitor().rules)
            )
        except NoSuchAlertError as error:
            return refusal(404, str(error))

    async def handle(deed: Operation, request: Request) -> Response:
        engine, database = monitor().writer.engine, monitor().database
        try:
            given = msgspec.json.decode(await request.body() or b"{}", type=alert_requests.Request)
            return JSONResponse(
                await run_in_threadpool(
                    alert_requests.carry_out,
                    engine,
                    database,
                    deed,
                    id_in(request),
                    signed(request, given),
                )
            )
        except (msgspec.MsgspecError, UnicodeDecodeError) as error:
            return refusal(400, f'send {{"by": "name", "note": "…"}}: {error}')
        except TriageError as error:
            status = 404 if isinstance(error, NoSuchAlertError) else 400
            return refusal(status, str(error))

    return [
        Route("/api/v1/alerts", alerts),
        Route("/api/v1/alerts/{id:int}", alert),
        *(
            Route(f"/api/v1/alerts/{{id:int}}/{deed}", partial(handle, deed), methods=["POST"])
            for deed in get_args(Operation)
        ),
    ]
