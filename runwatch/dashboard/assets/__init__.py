"""The pages' styles and scripts, and the routes for what the browser fetches."""

from pathlib import Path

import plotly
from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import Route

FOLDER = Path(__file__).parent
PLOTLY_PATH = f"runwatch/plotly-{plotly.__version__}.js"


def text_of(name: str) -> str:
    return (FOLDER / name).read_text(encoding="utf-8")


def joined(ending: str) -> str:
    """A component takes one script and one stylesheet."""
    return "\n".join(text_of(path.name) for path in sorted(FOLDER.glob(f"*.{ending}")))


def asset_routes() -> list[Route]:
    async def plotly_script(_: Request) -> Response:
        script = Path(plotly.__file__).parent / "package_data" / "plotly.min.js"
        headers = {
            "Cache-Control": "private, max-age=31536000, immutable",
            # Or Streamlit compresses all 5 MB for each new browser, while every frame waits.
            "Content-Encoding": "identity",
        }
        return FileResponse(script, media_type="text/javascript", headers=headers)

    return [Route(f"/{PLOTLY_PATH}", plotly_script)]
