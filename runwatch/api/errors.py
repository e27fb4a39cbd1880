"""The one shape in which a route says no."""

from collections.abc import Mapping

from starlette.responses import JSONResponse, Response


def refusal(status: int, reason: str, headers: Mapping[str, str] | None = None) -> Response:
    return JSONResponse({"error": reason}, status, headers)
