"""The routes by which a stop is asked for, fetched and confirmed."""

from collections.abc import Awaitable, Callable
from datetime import UTC, datetime
from typing import Any, Literal, TypeVar

import msgspec
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from runwatch.api.errors import refusal
from runwatch.api.identity import signed
from runwatch.consumers.allowed_types import why_no_receipts
from runwatch.consumers.http import RefusedError
from runwatch.events import times
from runwatch.policy.sources import HTTP_SOURCE
from runwatch.stops.confirmation import Receipt
from runwatch.stops.decisions import LARGEST_ID, Decision, DecisionError, NotFoundError
from runwatch.stops.dispatcher import StopDispatcher
from runwatch.stops.states import decisions_of
from runwatch.store.readonly import plain

LARGEST_BODY = 64 * 1024

Body = TypeVar("Body")


# A misspelt "agent" must not widen a stop to the whole run.
class Signed(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    by: str = ""
    reason: str = ""


class Asked(Signed, kw_only=True):
    decision: Literal["stop", "continue"]
    run: str = ""
    agent: str | None = None
    alert: int | None = None


class Acknowledged(msgspec.Struct):
    id: str
    state: Literal["delivered", "confirmed", "failed"]
    by: str = "its harness"
    detail: str | None = None


def stop_routes(dispatcher: Callable[[], StopDispatcher]) -> list[Route]:
    def listed(**filters: Any) -> Any:
        monitor = dispatcher().monitor
        with monitor.database.reading() as session:
            rows = decisions_of(session, datetime.now(UTC), monitor.policy, **filters)
        return [plain(row) for row in rows]

    def decisions(request: Request, _: None) -> Any:
        asked = request.query_params
        return listed(
            run=asked.get("run"),
            agent=asked.get("agent"),
            alert=_number(asked.get("alert")),
            since=_moment(asked.get("since")),
            until=_moment(asked.get("until")),
        )

    def decision(request: Request, _: None) -> Any:
        for row in listed(decision_id=min(request.path_params["id"], LARGEST_ID)):
            return row
        raise NotFoundError(f"there is no decision {request.path_params['id']}")

    def decide(request: Request, asked: Asked) -> Any:
        asked = signed(request, asked)
        made = Decision(
            asked.decision, asked.run, asked.agent, asked.alert, asked.by.strip(),
            asked.reason.strip(),
        )  # fmt: skip
        recorded, repeated = dispatcher().decide(made)
        return {**listed(decision_id=recorded)[0], "repeated": repeated}

    def confirm(request: Request, given: Signed) -> Any:
        given = signed(request, given)
        dispatcher().vouch(request.path_params["id"], given.by.strip(), given.reason.strip())
        return decision(request, None)

    async def stops(request: Request) -> Response:
        if any(runs := request.query_params.getlist("run")):
            return JSONResponse(dispatcher().offers(*runs), headers={"Cache-Control": "no-store"})
        return refusal(400, "name the run: /api/v1/stops?run=NAME")

    def receipt(_: Request, given: Acknowledged) -> Any:
        if reason := why_no_receipts(dispatcher().monitor.decoder(HTTP_SOURCE).settings.types):
            raise RefusedError(403, reason)
        dispatcher().take_receipt(Receipt(given.id, given.state, given.by, given.detail))
        return {"accepted": 1}

    return [
        Route("/api/v1/stops", stops),
        Route("/api/v1/stops/receipts", _endpoint(receipt, Acknowledged), methods=["POST"]),
        Route("/api/v1/decisions", _endpoint(decisions, type(None))),
        Route("/api/v1/decisions", _endpoint(decide, Asked), methods=["POST"]),
        Route("/api/v1/decisions/{id:int}", _endpoint(decision, type(None))),
        Route("/api/v1/decisions/{id:int}/confirm", _endpoint(confirm, Signed), methods=["POST"]),
    ]


def _endpoint(
    answer: Callable[[Request, Body], Any], shape: type[Body]
) -> Callable[[Request], Awaitable[Response]]:
    async def endpoint(request: Request) -> Response:
        try:
            content = await _content(request) if request.method == "POST" else b"null"
            body = msgspec.json.decode(content, type=shape)
            return JSONResponse(await run_in_threadpool(answer, request, body))
        except (msgspec.MsgspecError, UnicodeDecodeError) as error:
            keys = ", ".join(getattr(shape, "__struct_fields__", ()))
            return refusal(400, f"send a JSON object of {keys}: {error}")
        except RefusedError as refused:
            return refusal(refused.status, str(refused))
        except DecisionError as error:
            status = 404 if isinstance(error, NotFoundError) else 400
            return refusal(status, str(error))

    return endpoint


async def _content(request: Request) -> bytes:
    content = b""
    async for chunk in request.stream():
        if len(content := content + chunk) > LARGEST_BODY:
            raise DecisionError(f"the request is larger than {LARGEST_BODY // 1024} KiB")
    return content


def _number(text: str | None) -> int | None:
    if text is not None and not (text.isascii() and text.isdecimal() and len(text) < 19):
        raise DecisionError("give the alert as its number")
    return None if text is None else int(text)


def _moment(text: str | None) -> datetime | None:
    try:
        return None if text is None else times.to_datetime(times.parse_time(text))
    except (ValueError, OverflowError) as error:
        raise DecisionError(f"since and until are times: {error}") from None
