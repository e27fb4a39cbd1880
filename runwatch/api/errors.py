"""The JSON shape of every error."""

from collections.abc import Mapping

from starlette.responses import JSONResponse, Response


def error_response(status: int, reason: str, headers: Mapping[str, str] | None = None) -> Response:
    return JSONResponse({"error": reason}, status, headers)
