"""The Live page: Streamlit's controls, and one component that is updated in place.

`st.plotly_chart` builds a chart anew whenever its data changes, which flickers at one refresh a
second. Streamlit's Markdown would also let an agent's text load an image. So all that is live goes
through the component, as escaped HTML and Plotly figures.
"""

import time
from collections.abc import Callable
from functools import cache

import streamlit as st
from streamlit.components.v2.types import ComponentRenderer

from runwatch.dashboard.address import LIVE, Address
from runwatch.dashboard.assets import PLOTLY_PATH, joined, text_of
from runwatch.dashboard.controls import ALL_RUNS as ALL_RUNS
from runwatch.dashboard.controls import controls_row, run_control, window_control
from runwatch.dashboard.frames import Frame, Frames
from runwatch.dashboard.snapshot import View

REFRESH_S = 1


def wordmark() -> None:
    st.html('<span class="rw-name">runwatch</span>', width="content")


def address_of(page: str) -> Address:
    return Address(page, st.query_params.to_dict())


def live_page(frames: Frames, links: Callable[[], None] = wordmark) -> None:
    st.set_page_config(page_title="runwatch", page_icon=text_of("icon.svg"), layout="wide")
    _live(frames, links)


@st.fragment(run_every=REFRESH_S)
def _live(frames: Frames, links: Callable[[], None]) -> None:
    address = address_of(LIVE)
    view = address.view
    frame = frames.frame(view)
    with controls_row():
        links()
        run_control(view, frame.run_labels)
        window_control(view)
        paused = st.toggle("Pause", key="paused")
    shown = _held(view, frame) if paused else frame
    if not paused:
        st.session_state["held"] = view, frame
    component("live")(
        key="live",
        data={
            "tick": time.time(),
            "plotly": PLOTLY_PATH,
            "asOf": frame.as_of,
            "title": frame.title,
            "paused": paused,
            "html": {**shown.panels, **frame.alarm, **frames.heading(address, shown, ranged=True)},
            "figures": shown.figures,
        },
    )


def _held(view: View, frame: Frame) -> Frame:
    """The frame on show when the pause began, or when the view last changed since."""
    if st.session_state.get("held", (None,))[0] != view:
        st.session_state["held"] = view, frame
    held: Frame = st.session_state["held"][1]
    return held


@cache
def component(page: str) -> ComponentRenderer:
    return st.components.v2.component(
        f"runwatch_{page}",
        html=text_of(f"{page}-shell.html"),
        css=joined("css"),
        js=joined("js"),
        isolate_styles=False,
    )
