"""The run and window controls. They write to the URL, and show what it says.

Each widget's key holds the value that it shows. So a link makes a new widget, and an old one
cannot report its former value and undo the link.
"""

import time
import zlib
from collections.abc import Mapping

import streamlit as st

from runwatch.dashboard.address import WINDOWS, View

ALL_RUNS = ""
# Positions in a list, which mean nothing in another run or window.
_POSITIONS = ("before", "after", "page")
# Runs may start many times a second, and listing them again means running the whole page.
RERUN_EVERY_S = 3


def run_control(view: View, runs: Mapping[str, str]) -> None:
    """`runs` gives the label of each."""
    st.session_state["runs listed"] = set(runs)
    wanted = view.run or ALL_RUNS
    labels = {ALL_RUNS: "all runs", **runs}
    choices = list(dict.fromkeys([*labels, wanted]))
    key = f"run-{zlib.crc32(wanted.encode(errors='replace'))}"
    st.selectbox(
        "run",
        choices,
        index=choices.index(wanted),
        format_func=lambda run: labels.get(run, "a run with no events"),
        key=key,
        on_change=_to_url,
        args=(key, wanted, "run"),
        label_visibility="collapsed",
        width=230,
    )


def follow_runs(runs: Mapping[str, str]) -> None:
    """Reruns the page when the list of runs changes, since a poll does not redraw the controls."""
    state, now = st.session_state, time.monotonic()
    if set(runs) != state["runs listed"] and now >= state.get("runs due", 0):
        state["runs due"] = now + RERUN_EVERY_S
        st.rerun()


def window_control(view: View) -> None:
    wanted = None if view.is_range else view.window
    key = f"window-{wanted}"
    st.segmented_control(
        "window",
        list(WINDOWS),
        default=wanted,
        required=True,
        key=key,
        on_change=_to_url,
        args=(key, wanted, "window", "from", "to"),
        label_visibility="collapsed",
    )


def _to_url(widget: str, shown: str | None, key: str, *outdated: str) -> None:
    chosen = st.session_state[widget]
    if chosen == shown:  # Streamlit may call this as a link is followed, with nothing chosen
        return
    dropped = (key, *outdated, *_POSITIONS)
    kept = {name: value for name, value in st.query_params.items() if name not in dropped}
    st.query_params.from_dict({**kept, key: chosen} if chosen else kept)
