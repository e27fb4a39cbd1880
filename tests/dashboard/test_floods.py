"""What one agent's flood may cost, and what it must not hide."""

import threading
from datetime import UTC

import pytest
from runwatch.dashboard.views import events
from runwatch.dashboard.views.look import EARLIEST, LATEST

from runwatch.alerts import sightings
from runwatch.dashboard import panels, verdict
from runwatch.dashboard.snapshot import LIST_ROWS, View, take_snapshot
from runwatch.events.times import SECOND, to_datetime
from tests.support.console import Console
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
    snapshot = take_snapshot(console.monitor, View(), to_datetime((START + 10) * SECOND))
    assert "paste.example" in verdict.banner(snapshot).text
    listed = [row["destination"] for row in snapshot.destinations]
    assert (listed[0], listed[2], len(listed)) == ("paste.example", "site-399.example", LIST_ROWS)
    assert snapshot.destinations[0]["total"] == 301
    assert [len(snapshot.egress), len(snapshot.actions)] == [3, 5]
    assert sum(row["bytes_out"] for row in snapshot.egress) == 300 * 500 + 9
    assert sum(row["calls"] for row in snapshot.actions) == 200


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


def test_charts_that_hang_do_not_hold_up_the_banner(console, monkeypatch):
    def frame():
        return console.frames.frame(View(window="ALL"))

    def hanging(*arguments):
        asked.set()
        released.wait()
        return read(*arguments)

    frame()
    read, asked, released = panels.with_trends, threading.Event(), threading.Event()
    monkeypatch.setattr(panels, "with_trends", hanging)
    try:
        console.send(agent(0))
        eventually(lambda: frame() and asked.is_set())
        console.send(connection(1, "paste.example", bytes_out=9))
        eventually(lambda: "paste.example" in frame().alarm["banner"])
        eventually(lambda: "paste.example" in frame().panels["destinations"])
        assert "paste.example" in console.frames.alarm_frame(UTC).alarm["banner"]
        assert "paste.example" not in frame().panels["egress-legend"]
    finally:
        released.set()
    eventually(lambda: "paste.example" in frame().panels["egress-legend"])


def test_a_search_in_widening_spans_finds_each_event_once(console, monkeypatch):
    monkeypatch.setattr(events, "FIRST_SEARCHED", 1)
    moments = [*range(0, 1_000, 100), *range(990, 1_001)]
    console.send(*(action(at, input=str(at)) for at in moments))

    def found(at, earlier, later):
        with console.monitor.database.reading() as session:
            stretch = events.stretch_around(
                session, events.Filter(), events.Cursor(at), earlier, later
            )
        return [int(row["text"]) for row in stretch.rows]

    assert found(LATEST, 50, 0) == found(EARLIEST, 0, 50) == moments
    assert found(to_datetime((START + 500) * SECOND), 2, 3) == [300, 400, 500, 600, 700]
