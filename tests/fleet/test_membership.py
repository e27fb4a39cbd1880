"""The overview's judgement, as timelines. A round is 5 s, and a monitor is dead after 30."""

import math
from datetime import UTC, datetime

import pytest
from msgspec.structs import replace

from runwatch.fleet import messages
from runwatch.fleet.membership import MOST_MONITORS, Membership
from runwatch.fleet.summary import verdict_of
from runwatch.policy.fleet import FleetSettings
from tests.fleet.messages import alerts, heartbeat, message, runs


class Watch:
    def __init__(self, *names, **settings):
        self.fleet = FleetSettings(name="top", kafka="broker.example", overview=True, **settings)
        self.membership, self.clock = Membership((), 0), 0
        self.read(*map(runs, names))
        self.hear(*names, for_s=10)

    def read(self, *records, age_s=0):
        for key, value in records:
            self.membership.receive(key, value, age_s, self.fleet, datetime.now(UTC))
        self.membership.end_round(self.fleet, self.clock)

    def hear(self, *names, for_s=5, **fields):
        for _ in range(for_s // 5):
            self.clock += 5
            self.read(heartbeat("top"), *(heartbeat(name, **fields) for name in names))

    @property
    def overview(self):
        return self.membership.overview(self.fleet, self.clock)

    @property
    def states(self):
        return {monitor.name: monitor.state for monitor in self.overview.others}

    @property
    def problems(self):
        return [f"{it.severity}: {it.title}" for it in self.overview.problems]

    @property
    def word(self):
        return verdict_of(self.overview).word


def test_a_monitor_is_late_then_dead_and_clears_when_it_returns():
    watch = Watch("a", "b")
    assert watch.word == "ALL CLEAR"
    watch.hear("a", for_s=30)
    assert (watch.states["b"], watch.word, watch.problems) == ("late", "LATE", [])
    watch.hear("a")
    assert watch.problems == ["critical: monitor b has died, or is cut off"]
    watch.hear("a", "b", instance="second")
    assert (watch.word, watch.problems) == ("ALL CLEAR", [])


@pytest.mark.parametrize("sent", ["1999-01-01T00:00:00Z", "2999-01-01T00:00:00Z"])
def test_a_senders_clock_neither_kills_it_nor_keeps_it_alive(sent):
    watch = Watch("a")
    watch.hear("a", for_s=60, sent=sent)
    assert watch.states == {"a": "up"}
    watch.hear(for_s=35)
    assert watch.states == {"a": "dead"}


def test_a_heartbeat_that_is_read_late_or_twice_proves_nothing():
    watch = Watch()
    watch.read(heartbeat("a"), runs("a"), age_s=math.inf)
    assert (watch.states, watch.word) == ({"a": "unknown"}, "WAITING")
    watch.hear(for_s=35)
    watch.read(last := heartbeat("a"), age_s=16)
    watch.read(last)
    watch.hear()
    assert watch.states == {"a": "dead"}


def test_old_history_does_not_undo_what_is_known():
    watch = Watch("a")
    watch.hear("a", stopped=True, sent="2026-08-01T00:00:00Z")
    watch.read(heartbeat("a", instance="older"), alerts("a", {}), age_s=math.inf)
    assert (watch.states, watch.overview.alerts) == ({"a": "stopped"}, [])


def test_what_a_key_left_on_another_partition_does_not_hide_a_later_alert():
    watch, earlier = Watch("a"), alerts("a")
    watch.read(alerts("a", {}), earlier, age_s=math.inf)
    assert watch.word == "CRITICAL"


def test_an_outage_is_one_alert_and_nobodys_silence_but_revives_nobody():
    watch = Watch("a", "b", "gone")
    watch.hear("a", "b", for_s=35)
    watch.clock += 3_600
    assert watch.states == {"a": "unknown", "b": "unknown", "gone": "dead"}
    assert "the fleet cannot be seen" in watch.problems[0]
    assert len(watch.problems) == 2
    watch.hear("a", for_s=25)
    assert watch.states == {"a": "up", "b": "unknown", "gone": "dead"}
    assert len(watch.problems) == 1
    watch.hear("a", for_s=15)
    assert watch.states["b"] == "dead"


def test_a_shutdown_warns_and_pages_only_if_it_is_forgotten():
    watch = Watch("a")
    watch.hear("a", stopped=True)
    watch.hear(for_s=590)
    assert (watch.word, watch.problems) == ("WARNING", ["warning: monitor a was shut down"])
    watch.hear(for_s=15)
    assert watch.problems == ["critical: monitor a was shut down, and has not come back"]


def test_an_expected_monitor_is_missed_and_a_retired_one_shown_only_while_it_speaks():
    watch = Watch("a", "old-1", expect=("b",), retired=("old-*",))
    assert (watch.states, watch.word) == ({"a": "up", "old-1": "up", "b": "unknown"}, "WAITING")
    watch.hear("a", for_s=35)
    assert watch.problems == ["critical: monitor b is expected, and has never been heard from"]
    watch.fleet = replace(watch.fleet, expect=())
    assert (watch.states, watch.word) == ({"a": "up"}, "ALL CLEAR")


def test_twins_are_told_from_a_restart():
    watch = Watch("a")
    watch.hear("a", instance="second")
    assert watch.problems == []
    watch.hear("a", instance="first")
    assert watch.problems == ["critical: two monitors are named a"]
    watch.hear("a", for_s=35)
    assert watch.problems == []


def test_partitions_that_two_take_or_none_are_named():
    def takes(name, *partitions, **more):
        share = {"cluster": "c", "topic": "t", "size": 4, "partitions": partitions, **more}
        return heartbeat(name, shares=[share])

    watch = Watch()
    watch.read(takes("a", 0, 1), takes("b", 1), takes("far", cluster="other"))
    assert watch.problems == [
        "warning: no monitor takes partitions 2, 3 of topic t",
        "warning: more than one monitor takes partition 1 of topic t",
    ]
    watch.read(takes("a", filtered=True), takes("b", filtered=True))
    assert watch.problems == []


@pytest.mark.parametrize(
    ("news", "word"),
    [
        (lambda: alerts("a", {"state": "acknowledged"}), "CRITICAL"),
        (lambda: heartbeat("a", critical=1), "CRITICAL"),
        (lambda: heartbeat("top", critical=1), "CRITICAL"),
        (lambda: heartbeat("a", problem="the disk is full"), "CRITICAL"),
        (lambda: alerts("a", {"severity": "warning"}), "WARNING"),
        (lambda: heartbeat("a", trouble="source zeek is unreachable"), "BLIND"),
        (lambda: runs("a", idle_s=900), "SILENT"),
        (lambda: runs("a", watched=False), "NO ALERTS"),
        (lambda: runs("a", boundary=None), "NO ALERTS"),
        (lambda: runs("a", state="ended"), "NO RUNS"),
    ],
)
def test_what_a_monitor_says_spoils_the_all_clear_and_is_not_paged_again(news, word):
    watch = Watch("a")
    watch.read(news())
    assert watch.word == word
    assert all(problem.is_paged_there for problem in watch.overview.problems)


def test_bad_messages_are_counted_and_change_nothing():
    watch, key = Watch("a"), b"a/heartbeat"
    bad = [
        (key, b"\xff"),
        (key, b"[]"),
        (key, b'{"kind":"heartbeat","x":' + b"[" * 60_000),
        (b"b/heartbeat", heartbeat("a", critical=1)[1]),
        heartbeat("a", padding="x" * 70_000),
        heartbeat("a", problem="\ud800"),
        heartbeat("a", every_s=1e9),
        heartbeat("a", lag_s=math.nan),
        heartbeat("a", sent="9999-12-31T23:59:59Z"),
        heartbeat("a\n"),
        message("gossip", "a"),
        heartbeat("a", version=2),
    ]
    watch.read(*bad, (key, None))
    assert (watch.overview.bad_messages, watch.states) == (len(bad), {"a": "up"})
    assert watch.overview.last_bad == "this monitor reads only version 1"
    assert watch.problems == ["warning: messages on the fleet's topic are being refused"]


def test_a_flood_of_names_is_bounded_and_shuts_out_no_expected_monitor():
    watch = Watch(expect=("real",))
    watch.read(*(heartbeat(f"fake-{number}") for number in range(2 * MOST_MONITORS)))
    watch.hear("real")
    assert (len(watch.overview.monitors), watch.states["real"]) == (MOST_MONITORS, "up")


def test_among_a_hundred_monitors_a_flood_on_one_buries_no_other():
    names = [f"m{number:02}" for number in range(100)]
    watch = Watch(*names)
    watch.read(alerts("m00", *[{}] * 50), alerts("m98", {"severity": "warning"}), alerts("m99", {}))
    order = [monitor.name for monitor, _ in watch.overview.alerts]
    assert (order[:2], order[-1]) == (["m00", "m99"], "m98")


def test_a_message_is_cut_to_fit():
    wide = {"title": "🙂" * 300, "run": "🙂" * 100, "agent": "🙂" * 100}
    [short] = messages.decoded(*alerts("a", wide)).alerts
    whole = replace(messages.decoded(*alerts("a")), alerts=(short,) * 50)
    assert 0 < len(messages.decoded(*messages.encoded(whole)).alerts) < 50
