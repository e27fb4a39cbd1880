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

from runwatch import words
from runwatch.dashboard.assets import PLOTLY_PATH, text_of
from runwatch.dashboard.frames import Frame, Frames
from runwatch.dashboard.snapshot import WINDOWS, View

REFRESH_S = 1
ALL_RUNS = ""


def wordmark() -> None:
    st.html('<span class="rw-name">runwatch</span>', width="content")


def live_page(frames: Frames, links: Callable[[], None] = wordmark) -> None:
    st.set_page_config(page_title="runwatch", page_icon=text_of("icon.svg"), layout="wide")
    _live(frames, links)


@st.fragment(run_every=REFRESH_S)
def _live(frames: Frames, links: Callable[[], None]) -> None:
    view = _view_in_url()
    frame = frames.frame(view)
    paused = _controls(view, frame, links)
    shown = _held(view, frame) if paused else frame
    if not paused:
        st.session_state["held"] = (view.run, view.window), frame
    component("live")(
        key="live",
        data={
            "tick": time.time(),
            "plotly": PLOTLY_PATH,
            "asOf": frame.as_of,
            "title": frame.title,
            "paused": paused,
            "drawn": shown.made,
            "html": {**shown.panels, **frame.alarm},
            "figures": shown.figures,
        },
        on_alert_change=_open_alert,
    )


def _view_in_url() -> View:
    given = st.query_params
    window, alert = given.get("window", ""), given.get("alert", "")
    return View(
        run=given.get("run") or None,
        window=next((name for name in WINDOWS if name.lower() == window.lower()), View.window),
        alert=int(alert) if alert.isascii() and alert.isdigit() and len(alert) < 18 else None,
    )


def _controls(view: View, frame: Frame, links: Callable[[], None]) -> bool:
    """The URL is the one truth: widgets write to it when they change, and follow it otherwise."""
    state = st.session_state
    wanted = {"run": view.run or ALL_RUNS, "window": view.window}
    for key, value in wanted.items():
        if state.get(key, value) != value:
            state[key] = value
    runs = list(dict.fromkeys([ALL_RUNS, *frame.runs, wanted["run"]]))
    # Each widget also gets the view as its default. One that is slow to load misses the first
    # refresh, and would otherwise report an empty choice and wipe the link's.
    with st.container(key="controls", horizontal=True, vertical_alignment="center"):
        links()
        st.selectbox(
            "run",
            runs,
            index=runs.index(wanted["run"]),
            format_func=lambda run: words.visible(run) or "all runs",
            key="run",
            on_change=_to_url,
            args=("run",),
            label_visibility="collapsed",
            width=280,
        )
        st.segmented_control(
            "window",
            list(WINDOWS),
            default=view.window,
            required=True,
            key="window",
            on_change=_to_url,
            args=("window",),
            label_visibility="collapsed",
        )
        return st.toggle("Pause", key="paused")


def _to_url(key: str) -> None:
    _set_in_url(key, st.session_state[key])


def _open_alert() -> None:
    _set_in_url("alert", st.session_state["live"].get("alert"))


def _set_in_url(key: str, value: object) -> None:
    if value:
        st.query_params[key] = str(value)
    elif key in st.query_params:
        del st.query_params[key]


def _held(view: View, frame: Frame) -> Frame:
    """The frame on show when the pause began, or when the run or window last changed since."""
    chosen = (view.run, view.window)
    if st.session_state.get("held", (None,))[0] != chosen:
        st.session_state["held"] = chosen, frame
    held: Frame = st.session_state["held"][1]
    return held


@cache
def component(page: str) -> ComponentRenderer:
    return st.components.v2.component(
        f"runwatch_{page}",
        html=text_of(f"{page}-shell.html"),
        css=text_of("live.css"),
        js=text_of("live.js"),
        isolate_styles=False,
    )
