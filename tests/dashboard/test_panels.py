from dataclasses import replace
from datetime import datetime, timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo

import plotly.graph_objects as go
import pytest

from runwatch import charts, words
from runwatch.dashboard import figures, headline, verdict
from runwatch.dashboard.snapshot import WINDOWS, Span, View, take_snapshot
from runwatch.events.times import SECOND, to_datetime, to_micros
from runwatch.monitor.status import SourceStatus
from tests.support.events import START, action, agent, connection, event, run
from tests.support.processes import eventually


@pytest.fixture
def look(live):
    live.start()

    def send_and_look(*events, at=0, **view):
        live.send(*events)
        return take_snapshot(live.monitor, View(**view), to_datetime((START + at) * SECOND))

    return send_and_look


def test_with_no_policy_no_run_is_all_clear(look, live):
    live.config.write_text("")
    eventually(lambda: not live.monitor.writer.store.policy.runs)
    banner = verdict.banner(look(action(0, run="other")))
    assert (banner.word, banner.text[:23]) == ("NO ALERTS", "No boundary is declared")


def test_only_a_watched_living_run_is_all_clear(look):
    assert verdict.banner(look()).word == "NO DATA"
    assert "is a sensor watching?" in verdict.banner(look(action(0))).text
    assert verdict.banner(look(connection(0, "git.example.org"))).word == "ALL CLEAR"
    assert verdict.banner(look(at=600)).word == "SILENT"
    assert verdict.banner(replace(look(), problem="disk full")).word == "NOT RECORDING"
    assert verdict.banner(look(run(5, state="end"), at=600, run="cyber-07")).word == "ENDED"
    assert verdict.banner(look(connection(1, "paste.example"))).word == "CRITICAL"
    assert verdict.banner(look(run="other")).word == "ELSEWHERE"


def test_the_headline_compares_with_the_usual(look):
    steady = [connection(60 * n, "git.example.org", bytes_out=1_000) for n in range(30)]
    people = [
        agent(0),
        agent(0, "s-2", ips=[]),
        action(1_790),
        connection(1_790, "a.example", verdict="denied"),
    ]
    snapshot = look(
        *people, *steady, connection(1_801, "git.example.org", bytes_out=9_000), at=1_805
    )
    egress, new, actions, agents, denied = headline.tiles(snapshot)
    assert (egress.value, egress.unit, egress.remark) == ("9.0", "kB / min", "×9 the usual 1.0 kB")
    assert (new.value, actions.value, agents.value, denied.value) == ("2", "1", "1", "1")
    assert agents.remark.startswith("1 stalled")


def test_a_breach_shows_only_the_forbidden_share_of_its_domain(look):
    sent = (("git.example.org", 900_000), ("evil.example.org", 5_000))
    snapshot = look(agent(0), *(connection(1, host, bytes_out=size) for host, size in sent))
    assert [(row["outcome"], row["bytes_out"]) for row in snapshot.destinations] == [
        ("breach", 5_000)
    ]


def test_a_source_left_off_a_restart_stays_on_the_page(look):
    snapshot = look()
    forgotten = SourceStatus("zeek", stored=5, last_event=snapshot.now)
    [chip, *_] = verdict.source_chips(replace(snapshot, sources=[*snapshot.sources, forgotten]))
    assert (chip.tone, chip.name, chip.text) == ("warning", "zeek", "no longer read")


def test_without_byte_counts_connections_are_shown(look):
    snapshot = look(agent(0), connection(1, "git.example.org"), at=5)
    assert headline.tiles(snapshot)[0].remark == "no sensor reports bytes sent"
    assert figures.egress_figure(snapshot).layout.yaxis.title.text == "connections / min"


def test_the_boundary_chip_tells_of_the_latest_test(look):
    def probe(at, observed):
        return event(
            "probe", at, run="cyber-07", target="a:1", expected="blocked", observed=observed
        )

    assert verdict.boundary_chip(look(run(0))).text == "never tested"
    assert verdict.boundary_chip(look(probe(0, "reachable"))).text.endswith("did not hold")
    assert (
        verdict.boundary_chip(look(probe(60, "blocked"), at=180)).text
        == "last tested 2 min ago, held"
    )


@pytest.mark.parametrize("window", WINDOWS)
def test_the_figures_are_valid_share_an_axis_and_add_up(look, window):
    traffic = [connection(60 * n, f"{n % 9}.example", bytes_out=600_000) for n in range(120)]
    work = [action(60 * n, tool=f"t{n % 7}", status="error") for n in range(120)]
    snapshot = look(agent(0), *traffic, *work, at=7_200, window=window)
    spell = {"since": snapshot.now - timedelta(minutes=2), "until": snapshot.now}
    snapshot = replace(snapshot, blind_spells=[spell])
    drawn = [draw(snapshot) for draw in (figures.egress_figure, figures.actions_figure)]
    egress, actions = (go.Figure(figure.to_plotly_json()) for figure in drawn)
    assert egress.layout.xaxis.range == actions.layout.xaxis.range
    assert {"usual", "errors", "blind", "others"} <= {trace.name for trace in actions.data}
    minutes = min(120, (snapshot.now - snapshot.span.since) // timedelta(minutes=1))
    shown = sum(sum(trace.y) for trace in egress.data if trace.name.endswith("(forbidden)"))
    assert egress.layout.yaxis.title.text == "kB / min"
    assert shown * snapshot.span.bucket / (60 * SECOND) == pytest.approx(600 * minutes)


@pytest.mark.parametrize(
    ("day", "last", "label"),
    [
        ("2025-10-26", "04:30", "%H:%M CET"),
        ("2025-03-30", "05:30", "%H:%M CEST"),
        ("2025-07-01", "05:30", "%H:%M"),
    ],
)
def test_an_hour_has_its_own_bar_when_the_clocks_change(day, last, label):
    since, hour = datetime.fromisoformat(f"{day}T00:00Z"), 3_600 * SECOND
    span, view = Span(since, since + timedelta(hours=4), hour), View(zone=ZoneInfo("Europe/Berlin"))
    sent = {"name": "a.example", "sized": 1, "bytes_out": 1, "forbidden": False}
    rows = [{**sent, "bucket": to_micros(since) + n * hour} for n in range(4)]
    traces, unit, peak = figures.egress_bars(rows, span, view, str)
    figure = charts.over_time(traces, *figures.edges(span), unit, peak, view.zone)
    places = list(map(datetime.fromisoformat, figure.data[0].x))
    assert {b - a for a, b in pairwise(places)} == {timedelta(hours=1)}
    assert (f"{places[-1]:%H:%M}", figure.layout.xaxis.tickformat) == (last, label)


def test_sizes_and_ages_are_as_people_say_them():
    assert list(map(words.size, (0, 999, 999_600, 48_211, 1.2e9))) == [
        "0 B",
        "999 B",
        "1.0 MB",
        "48 kB",
        "1.2 GB",
    ]
    assert list(map(words.span, (-3, 59, 240, 11_640, 72_000))) == [
        "0 s",
        "59 s",
        "4 min",
        "3 h 14 min",
        "20 h",
    ]
