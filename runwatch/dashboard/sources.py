"""The Sources page: what became of every record, and what each run's sensors cannot see."""

import time
from collections.abc import Callable

import streamlit as st

from runwatch.dashboard.frames import Frames
from runwatch.dashboard.live import REFRESH_S, component
from runwatch.dashboard.snapshot import View


@st.fragment(run_every=2 * REFRESH_S)
def sources_page(
    frames: Frames, links: Callable[[], None], open_alert: Callable[[int], None]
) -> None:
    with st.container(key="controls", horizontal=True, vertical_alignment="center"):
        links()
    frame = frames.frame(View())
    shown = component("sources")(
        key="sources",
        data={
            "tick": time.time(),
            "asOf": frame.as_of,
            "title": frame.title,
            "paused": False,
            # The alarm is on every page.
            "html": {"banner": frame.alarm["banner"], **frames.sources()},
        },
        on_alert_change=lambda: None,
    )
    if shown.get("alert"):
        open_alert(int(shown["alert"]))
