"""The handover as one offline file. Its content security policy lets it fetch nothing."""

import base64
import hashlib
from functools import cache
from pathlib import Path

import plotly

from runwatch import templates
from runwatch.handover.document import Chart, Document
from runwatch.handover.storage import LIBRARY_GAP

FOLDER = Path(__file__).parent


def html_of(document: Document) -> str:
    """With a gap for the chart library, if it has charts."""
    has_charts = any(isinstance(b, Chart) for it in document.sections for b in it.blocks)
    drawing = _text_of("draw.js")
    scripts = (chart_library(), drawing) if has_charts else ()
    values = {
        "document": document,
        "kind_of": lambda block: type(block).__name__,
        "style": _text_of("handover.css"),
        "drawing": drawing if has_charts else "",
        "library_gap": LIBRARY_GAP,
        "allowed_scripts": " ".join(map(_hashed, scripts)) or "'none'",
    }
    return templates.render("handover/handover", values)


@cache
def chart_library() -> str:
    script = Path(plotly.__file__).parent / "package_data" / "plotly.min.js"
    return script.read_text(encoding="utf-8")


@cache
def _hashed(script: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()}'"


def _text_of(name: str) -> str:
    return (FOLDER / name).read_text(encoding="utf-8")
