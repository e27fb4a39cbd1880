"""The route that serves a stored handover as a file."""

from starlette.requests import Request
from starlette.responses import Response

from runwatch.api.context import Services
from runwatch.api.errors import error_response
from runwatch.handover import storage
from runwatch.handover.browser import BrowserError, NoBrowserError
from runwatch.handover.writer import Format, exported, file_name
from runwatch.stops.decisions import LARGEST_ID

_MEDIA_TYPES: dict[Format, str] = {
    "html": "text/html",
    "png": "image/png",
    "pdf": "application/pdf",
    "md": "text/markdown",
}


def export(services: Services, request: Request) -> Response:
    monitor, kind = services.monitor, request.path_params["format"]
    handover = min(request.path_params["id"], LARGEST_ID)
    if kind not in _MEDIA_TYPES:
        return error_response(404, f"a handover comes as {', '.join(_MEDIA_TYPES)}")
    first_screen = request.query_params.get("first_screen") == "true"
    try:
        with monitor.database.reading() as session:
            entry, texts = storage.entry_of(session, handover), storage.texts_of(session, handover)
        content = exported(texts, kind, monitor.policy.handover.browser, first_screen=first_screen)
    except storage.NoSuchHandoverError as error:
        return error_response(404, str(error))
    except BrowserError as error:
        return error_response(501 if isinstance(error, NoBrowserError) else 500, str(error))
    how = "inline" if kind in ("html", "png") else "attachment"
    headers = {"Content-Disposition": f'{how}; filename="{file_name(entry, kind)}"'}
    return Response(content, media_type=_MEDIA_TYPES[kind], headers=headers)
