"""What one agent's flood may cost, and what it must not hide."""

import threading
from dataclasses import replace

import pytest

from runwatch.alerts import sightings
from runwatch.dashboard import event_search
from runwatch.dashboard.address import LIVE, Address
from runwatch.dashboard.context import EARLIEST, LATEST
from runwatch.dashboard.panels.destinations import ROWS
from runwatch.dashboard.renderer import PANELS
from runwatch.events.times import SECOND, to_datetime
from tests.support.console import Console, read_panel
from tests.support.events import START, action, agent, connection
from tests.support.monitors import Timeline
from tests.support.processes import eventually

WHO = {"run": "cyber-07", "agent": "flooder"}


def flood(numbers, each_s=0.01, size=500):
    return [connection(n * each_s, f"site-{n}.example", bytes_out=size, **WHO) for n in numbers]


@pytest.fixture
def console(tmp_path):
    opened = Console(tmp_path)
    yield opened
    opened.close()


def test_another_agents_breach_stays_at_the_top_of_the_page(console):
    tools = [action(n / 100, tool=f"tool-{n}", **WHO) for n in range(200)]
    breach = connection(1.5, "paste.example", bytes_out=9)
    console.send(agent(0), *flood(range(100)), breach, *flood(range(200, 400)), *tools)
    now = to_datetime((START + 10) * SECOND)
    assert "paste.example" in read_panel(console.monitor, "banner", now).values["banner"].text
    destinations, egress, actions = (
        read_panel(console.monitor, name, now).values["rows"]
        for name in ("destinations", "egress", "actions")
    )
    listed = [row["destination"] for row in destinations]
    assert (listed[0], listed[2], len(listed)) == ("paste.example", "site-399.example", ROWS)
    assert destinations[0]["total"] == 301
    assert [len(egress), len(actions)] == [3, 5]
    assert sum(row["bytes_out"] for row in egress) == 300 * 500 + 9
    assert sum(row["calls"] for row in actions) == 200


def test_a_vast_flood_is_sampled_but_hides_no_upload_and_nobody_else(tmp_path, monkeypatch):
    monkeypatch.setattr(sightings, "MOST_PROBLEMS", 100)
    timeline = Timeline(tmp_path / "flood.duckdb", only={"boundary-breach"})
    timeline.send(agent(0), *flood(range(150), each_s=0.5))
    timeline.send(*flood(range(150, 400), each_s=0.5))
    kept = "SELECT count(*) FROM sightings"
    assert timeline.column(kept) == [100 + 3]
    again = flood([0, 120, 399], each_s=0.5)
    timeline.send(*again, *flood([500], size=5_000_000), connection(9, "a.example"))
    assert timeline.column(kept) == [100 + 3 + 2]
    alerts = dict(timeline.alerts("boundary-breach", "destination, title"))
    assert {"site-0.example", "site-500.example", "a.example"} < set(alerts)
    assert alerts["site-5.example"].startswith("at least 98 more of this kind")
    assert timeline.column("SELECT count(*) FROM destinations") == [402]
    timeline.close()


def test_a_panel_that_hangs_delays_nothing_else_and_tabs_share_one_reading(console, monkeypatch):
    def shown(part, tab="first"):
        html = console.renderer.frame(Address(LIVE, {"window": "ALL"}), tab).html
        return html.partition(f'data-part="{part}"')[2].partition("data-part=")[0]

    def hanging(context):
        readings.append(context)
        released.wait()
        return egress.read(context)

    eventually(lambda: shown("egress-legend"))
    egress, readings, released = PANELS["egress"], [], threading.Event()
    monkeypatch.setitem(PANELS, "egress", replace(egress, read=hanging))
    try:
        console.send(agent(0))
        eventually(lambda: shown("banner") and readings)
        console.send(connection(1, "paste.example", bytes_out=9))
        eventually(lambda: "paste.example" in shown("banner"))
        eventually(lambda: "paste.example" in shown("destinations"))
        assert "paste.example" not in shown("egress-legend", tab="second")
        assert len(readings) == 1
    finally:
        released.set()
    eventually(lambda: "paste.example" in shown("egress-legend"))


def test_search_results_stay_until_their_tab_asks_again(console):
    def shows(text, tab, **more):
        frame = console.renderer.frame(Address("explore", {}), tab, **more)
        return frame.is_complete and text in frame.html

    console.send(action(0, input="echo one"))
    eventually(lambda: shows("echo one", "first"))
    console.send(action(1, input="echo two"))
    eventually(lambda: shows("echo two", "second"))
    assert not shows("echo two", "first")
    eventually(lambda: shows("echo two", "first", reload=True))


def test_a_search_in_widening_spans_finds_each_event_once(console, monkeypatch):
    monkeypatch.setattr(event_search, "FIRST_SEARCHED", 1)
    moments = [*range(0, 1_000, 100), *range(990, 1_001)]
    console.send(*(action(at, input=str(at)) for at in moments))

    def found(at, earlier, later):
        with console.monitor.database.reading() as session:
            page = event_search.events_around(
                session, event_search.Filter(), event_search.Cursor(at), earlier, later
            )
        return [int(row["text"]) for row in page.rows]

    assert found(LATEST, 50, 0) == found(EARLIEST, 0, 50) == moments
    assert found(to_datetime((START + 500) * SECOND), 2, 3) == [300, 400, 500, 600, 700]
