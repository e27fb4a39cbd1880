"""Which action caused a connection."""

import pytest

from tests.support.events import RUN, action, agent, connection

CURL = "curl https://paste.example/up"


def call(start, end, command, **more):
    halves = [action(start, id=command, input=command, status="started", **more)]
    return halves if end is None else [*halves, action(end, id=command, **more)]


@pytest.mark.parametrize(
    ("calls", "cause"),
    [
        ([*call(90, 110, CURL), *call(99, 101, "ls")], (CURL, "name")),
        ([*call(0, 1, f"{CURL} &"), *call(99, 101, "ls")], (f"{CURL} &", "name")),
        (call(101, 102, CURL), (CURL, "name")),
        (call(99, 101, "nc 203.0.113.9 443"), ("nc 203.0.113.9 443", "name")),
        ([*call(10, None, "make"), *call(80, 81, "ls"), *call(101, 102, "id")], ("make", "time")),
        ([*call(-2_000, -1_999, CURL), *call(70, 71, "make")], ("make", "time")),
        ([action(95, input="make", duration_s=10)], ("make", "time")),
        (call(0, 1, "make"), (None, None)),
        (call(110, 111, CURL), (None, None)),
        (call(99, 101, CURL, agent="s-2"), (None, None)),
        ([action(99, input=CURL, status="rejected")], (None, None)),
    ],
    ids=lambda value: str(value[1]) if isinstance(value, tuple) else "",
)
def test_the_likeliest_action_even_if_it_arrives_later(timeline, calls, cause):
    timeline.send(agent(-3_000), connection(100, "paste.example", dest_ip="203.0.113.9"))
    timeline.send(*calls)
    assert timeline.rows("SELECT action_input, linked_by FROM connections") == [cause]


def test_a_name_finds_the_agent_where_only_the_run_is_known(timeline):
    traffic = (connection(100, host, run=RUN) for host in ("paste.example", "other.example"))
    timeline.send(*call(99, 101, CURL), *traffic)
    assert timeline.rows(
        "SELECT agent, action_agent, linked_by FROM connections ORDER BY host"
    ) == [
        (None, None, None),
        (None, "s-1", "name"),
    ]
