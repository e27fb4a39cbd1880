"""The pages, and the links between them."""

import streamlit as st

from runwatch.dashboard.assets import text_of
from runwatch.dashboard.frames import Frames
from runwatch.dashboard.live import live_page, wordmark
from runwatch.dashboard.sources import sources_page


def show_pages(frames: Frames) -> None:
    def links() -> None:
        wordmark()
        for page in (live, sources):
            st.page_link(page)

    def open_alert(alert: int) -> None:
        st.switch_page(live, query_params={"alert": str(alert)})

    live = st.Page(lambda: live_page(frames, links), title="Live", url_path="live", default=True)
    sources = st.Page(
        lambda: sources_page(frames, links, open_alert), title="Sources", url_path="sources"
    )
    st.set_page_config(page_title="runwatch", page_icon=text_of("icon.svg"), layout="wide")
    st.navigation([live, sources], position="hidden").run()
