"""A page beyond Live: the controls, the alarm, and a sheet."""

import time
from collections.abc import Callable

import streamlit as st

from runwatch.dashboard.assets import PLOTLY_PATH
from runwatch.dashboard.controls import controls_row, run_control, window_control
from runwatch.dashboard.frames import Frames
from runwatch.dashboard.live import REFRESH_S, address_of, component
from runwatch.dashboard.sheets import SheetKeeper
from runwatch.dashboard.views import VIEWS

PATIENCE_S = 1.5


@st.fragment(run_every=REFRESH_S)
def console_page(page: str, frames: Frames, links: Callable[[], None]) -> None:
    address, kind = address_of(page), VIEWS[page]
    keeper: SheetKeeper | None = st.session_state.get("sheet")
    if keeper is None or keeper.address != address:
        keeper = st.session_state["sheet"] = SheetKeeper(frames, address)
    sheet = keeper.latest(PATIENCE_S)
    frame = frames.alarm_frame(address.zone)
    with controls_row():
        links()
        if kind.by_run:
            run_control(address.view, frame.run_labels)
        if kind.by_time:
            window_control(address.view)
    component("console")(
        key="console",
        data={
            "tick": time.time(),
            "plotly": PLOTLY_PATH,
            "asOf": frame.as_of,
            "title": frame.title,
            "paused": False,
            "address": address.changed() if sheet.made else None,
            "html": {
                **frames.heading(address, frame, ranged=kind.by_time, made=sheet.made),
                "banner": frame.alarm["banner"],
                "sheet": sheet.html,
            },
            "figures": sheet.figures or None,
        },
        on_changed_change=keeper.outdate,
    )
