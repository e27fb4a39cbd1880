"""The dashboard's pages with no browser, as the text and links that they hold."""

import json
from html.parser import HTMLParser
from urllib.parse import parse_qsl, urlsplit

from starlette.requests import Request

from runwatch.dashboard.address import LIVE, Address
from runwatch.dashboard.context import Context
from runwatch.dashboard.exports import export_routes
from runwatch.dashboard.renderer import PAGES, PANELS, Renderer
from runwatch.events.times import SECOND, to_datetime
from tests.support.events import POLICY, START
from tests.support.monitors import LiveMonitor
from tests.support.processes import eventually

CANARY = "rwc_7f3a9c1e5b2d0a"
NOW = 7_200


def read_panel(monitor, name, now, **query):
    """The values and figures of one panel of the Live page."""
    with monitor.database.reading() as session:
        context = Context(monitor, session, Address(LIVE, query), now, monitor.redactor.masked)
        return PANELS[name].read(context)


class Parsed(HTMLParser):
    def __init__(self, rendered):
        super().__init__()
        self.figures = {name: json.loads(text) for name, text in rendered.figures.items()}
        self.links, self.rows, self.text = {}, [], ""
        self.html, self._link = str(rendered.html), None
        self.feed(self.html)
        self.verbatim, self.text = self.text, " ".join(self.text.split())
        self.rows = [" ".join(row.split()) for row in self.rows]

    def handle_starttag(self, tag, attributes):
        self._link = dict(attributes)["href"] if tag == "a" else None
        self.rows += [""] * (tag == "tr")
        self.handle_data(" " * (tag in ("td", "dd", "dt")))

    def handle_data(self, data):
        self.text += data
        if self.rows:
            self.rows[-1] += data
        if self._link and data.strip():
            self.links.setdefault(data.strip(), self._link)
            self._link = None


class Console:
    def __init__(self, folder, policy=POLICY):
        self.live = LiveMonitor(folder)
        self.live.config.write_text(f'{policy}[[canary]]\nname = "key"\ntoken = "{CANARY}"\n')
        self.monitor = self.live.start().monitor
        self.renderer = Renderer(self.monitor, "", folder, synthetic=False)

    def send(self, *events):
        self.live.send(*events)

    def open(self, url):
        parts = urlsplit(url)
        address = Address(parts.path[1:], dict(parse_qsl(parts.query)))
        rendered = self.renderer.render(
            PAGES[address.page].read, address, to_datetime((START + NOW) * SECOND)
        )
        assert rendered.read_at, rendered.html
        return Parsed(rendered)

    def download(self, url):
        parts = urlsplit(url)
        [route] = [r for r in export_routes(lambda: self.monitor) if r.path == parts.path]
        return route.endpoint(Request({"type": "http", "query_string": parts.query.encode()}))

    def alert(self, rule):
        asked = f"SELECT min(id) FROM alerts WHERE rule = '{rule}'"
        return eventually(lambda: self.live.column(asked)[0])

    def close(self):
        self.live.close()
