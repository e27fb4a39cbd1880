"""The one component through which every page is shown, and updated in place.

`st.plotly_chart` builds a chart anew whenever its data changes, which flickers. Streamlit's
Markdown would also let an agent's text load an image. So all that is live goes through the
component, as escaped HTML and Plotly figures.
"""

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import msgspec
import streamlit as st
from streamlit.components.v2.types import ComponentRenderer

from runwatch.dashboard.address import Address
from runwatch.dashboard.assets import PLOTLY_PATH, joined, text_of
from runwatch.dashboard.frames import Frame


def address_of(page: str) -> Address:
    return Address(page, st.query_params.to_dict())


def show(
    shell: str,
    frame: Frame,
    html: Mapping[str, str],
    figures: Mapping[str, Any] | None = None,
    *,
    paused: bool = False,
    address: str | None = None,
    on_change: Callable[[], None] | None = None,
) -> None:
    """`frame` gives the banner. `on_change` is called when a form of the page has been sent."""
    # As text, a figure that has not changed costs the browser one comparison.
    texts = {name: msgspec.json.encode(each).decode() for name, each in (figures or {}).items()}
    data = {
        "tick": frame.made,
        "plotly": PLOTLY_PATH,
        "asOf": frame.as_of,
        "title": frame.title,
        "sounds": frame.sounds,
        "paused": paused,
        "address": address,
        "html": {**html, "banner": frame.alarm["banner"]},
        "figures": texts or None,
    }
    component(shell)(key=shell, data=data, on_changed_change=on_change)


@cache
def component(page: str) -> ComponentRenderer:
    return st.components.v2.component(
        f"runwatch_{page}",
        html=text_of(f"{page}-shell.html"),
        css=joined("css"),
        js=joined("js"),
        isolate_styles=False,
    )
