"""One file that opens offline. Its own policy lets it run two known scripts and fetch nothing."""

import base64
import hashlib
from functools import cache
from pathlib import Path

import jinja2
import plotly

from runwatch.handover.document import Chart, Document, Quote, Remark, Table
from runwatch.handover.storage import LIBRARY_GAP

FOLDER = Path(__file__).parent


def html_of(document: Document) -> str:
    """With a gap for the chart library, if it has charts."""
    has_charts = any(isinstance(b, Chart) for it in document.sections for b in it.blocks)
    drawing = _text_of("draw.js")
    scripts = (chart_library(), drawing) if has_charts else ()
    return _template().render(
        document=document,
        style=_text_of("handover.css"),
        drawing=drawing if has_charts else "",
        library_gap=LIBRARY_GAP,
        allowed_scripts=" ".join(map(_hashed, scripts)) or "'none'",
    )


@cache
def chart_library() -> str:
    script = Path(plotly.__file__).parent / "package_data" / "plotly.min.js"
    return script.read_text(encoding="utf-8")


@cache
def _hashed(script: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()}'"


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    for kind in (Chart, Quote, Remark, Table):
        environment.tests[kind.__name__.lower()] = lambda block, kind=kind: isinstance(block, kind)
    return environment.from_string(_text_of("handover.html.jinja"))


def _text_of(name: str) -> str:
    return (FOLDER / name).read_text(encoding="utf-8")
