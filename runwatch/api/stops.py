"""The routes by which a harness fetches its stops, and reports what became of them."""

from typing import Literal

import msgspec
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from runwatch.api.context import Services
from runwatch.api.errors import error_response
from runwatch.consumers.allowed_types import why_no_receipts
from runwatch.policy.sources import HTTP_SOURCE
from runwatch.stops.confirmation import Receipt
from runwatch.stops.decisions import NotFoundError

LARGEST_RECEIPT = 64 * 1024


class ReceiptRequest(msgspec.Struct):
    id: str
    state: Literal["delivered", "confirmed", "failed"]
    by: str = "its harness"
    detail: str | None = None


async def pending(services: Services, request: Request) -> Response:
    if not any(runs := request.query_params.getlist("run")):
        return error_response(400, "name the run: /api/v1/stops?run=NAME")
    return JSONResponse(services.dispatcher.offers(*runs), headers={"Cache-Control": "no-store"})


async def receipt(services: Services, request: Request) -> Response:
    if len(body := await request.body()) > LARGEST_RECEIPT:
        return error_response(400, f"the request is larger than {LARGEST_RECEIPT // 1024} KiB")
    try:
        given = msgspec.json.decode(body, type=ReceiptRequest)
    except (msgspec.MsgspecError, UnicodeDecodeError) as error:
        return error_response(400, f"send a JSON object of id, state, by, detail: {error}")
    if reason := why_no_receipts(services.monitor.decoder(HTTP_SOURCE).settings.types):
        return error_response(403, reason)
    try:
        taken = Receipt(given.id, given.state, given.by, given.detail)
        await run_in_threadpool(services.dispatcher.take_receipt, taken)
    except NotFoundError as error:
        return error_response(404, str(error))
    return JSONResponse({"accepted": 1})
