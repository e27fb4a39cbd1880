"""The runwatch server: `streamlit run app.py` in a checkout, `runwatch serve` anywhere.

One process holds the database, runs the consumers and the rules, and serves the page and the API.
"""

import streamlit as st
from starlette.middleware import Middleware

from runwatch.api.archive import archive_routes
from runwatch.api.body_drain import DrainBody
from runwatch.api.fleet import fleet_routes
from runwatch.api.guard import Guard
from runwatch.api.handovers import handover_routes
from runwatch.api.routes import api_routes
from runwatch.api.stops import stop_routes
from runwatch.dashboard.assets import asset_routes
from runwatch.dashboard.exports import export_routes
from runwatch.dashboard.streamlit_app import show_pages
from runwatch.server import Server

server = Server()


def page() -> None:
    show_pages(server.renderer)


routes = [
    *stop_routes(lambda: server.dispatcher),
    *handover_routes(lambda: server.schedule),
    *archive_routes(lambda: server.maintenance),
    *fleet_routes(lambda: server.member),
    *api_routes(lambda: server.monitor, lambda: server.maintenance.forecast),
    *export_routes(lambda: server.monitor),
    *asset_routes(),
]
app = st.App(
    page,
    lifespan=server.lifespan,
    routes=routes,
    middleware=[Middleware(DrainBody), Middleware(Guard, rules=lambda: server.rules)],
)
