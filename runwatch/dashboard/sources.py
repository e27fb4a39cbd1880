"""The Sources page: what became of every record, and what each run's sensors cannot see."""

import time
from collections.abc import Callable

import streamlit as st

from runwatch.dashboard.controls import controls_row
from runwatch.dashboard.frames import Frames
from runwatch.dashboard.live import REFRESH_S, address_of, component


@st.fragment(run_every=2 * REFRESH_S)
def sources_page(
    frames: Frames, links: Callable[[], None], open_alert: Callable[[int], None] | None = None
) -> None:
    """`open_alert` is not needed: the banner links to its alert."""
    address = address_of("sources")
    with controls_row():
        links()
    frame = frames.alarm_frame(address.zone)
    component("sources")(
        key="sources",
        data={
            "tick": time.time(),
            "asOf": frame.as_of,
            "title": frame.title,
            "paused": False,
            "html": {
                **frames.sources(address.zone),
                **frames.heading(address, frame, ranged=False),
                "banner": frame.alarm["banner"],
            },
        },
    )
