import pytest

from tests.support.events import RUN, action, agent, connection, lookup, run

OWNERS = "SELECT run, agent FROM network ORDER BY ts"
FACTS_FIRST = pytest.mark.parametrize("order", [1, -1], ids=["facts first", "traffic first"])


def send_in(order, timeline, facts, traffic):
    for events in (facts, traffic)[::order]:
        timeline.send(*events)


@FACTS_FIRST
def test_an_address_belongs_to_whoever_had_it_at_that_moment(timeline, order):
    facts = [agent(0, "a"), agent(100, "a", "end"), agent(200, "b"), agent(400, "c")]
    traffic = [connection(at, f"{at}.example", bytes_out=1) for at in (50, 150, 250, 450)]
    send_in(order, timeline, facts, traffic)
    assert timeline.rows(OWNERS) == [(RUN, "a"), (RUN, None), (RUN, "b"), (RUN, "c")]
    assert timeline.rows("SELECT run, sum(bytes_out) FROM egress GROUP BY run") == [(RUN, 4)]
    firsts = timeline.column("SELECT first_agent FROM destinations ORDER BY first_seen")
    assert firsts == ["a", None, "b", "c"]


@pytest.mark.slow
@FACTS_FIRST
def test_labels_tell_apart_agents_with_no_address_or_a_shared_one(timeline, order):
    facts = [agent(0, name, labels={"user": name, "namespace": "evals"}) for name in "ab"]
    traffic = [
        connection(1, "x.example", labels={"user": "a"}),
        connection(2, "x.example", src_ip="192.0.2.1", labels={"user": "b", "node": "n1"}),
        connection(3, "x.example", src_ip="192.0.2.1", labels={"namespace": "evals"}),
        connection(4, "x.example", src_ip="192.0.2.1", labels={"namespace": "evals", "user": "z"}),
    ]
    send_in(order, timeline, facts, traffic)
    assert timeline.rows(OWNERS) == [(RUN, "a"), (RUN, "b"), (RUN, None), (None, None)]


def test_an_address_comes_before_labels(timeline):
    timeline.send(agent(0, "a"), agent(0, "b", ips=[], labels={"user": "b"}))
    timeline.send(connection(1, "x.example", labels={"user": "b"}))
    assert timeline.rows(OWNERS) == [(RUN, "a")]


@pytest.mark.slow
@FACTS_FIRST
def test_the_policy_names_the_run_while_only_one_fits(timeline, order):
    facts = [action(0), run(100, "cyber-08"), run(200, RUN, "end")]
    traffic = [connection(at, "paste.example") for at in (50, 150, 250)]
    traffic.append(connection(260, dest_ip="10.21.0.5", src_ip="192.0.2.1"))
    send_in(order, timeline, facts, traffic)
    assert timeline.column(OWNERS) == [RUN, None, "cyber-08", "cyber-08"]
    assert timeline.alerts("boundary-breach", "severity") == [("critical",)] * 3


def test_the_sources_run_is_the_last_resort(timeline):
    unknown = connection(2, "x.example", src_ip="192.0.2.1")
    timeline.send(agent(0), connection(1, "x.example"), unknown, run="open-1")
    assert timeline.rows(OWNERS) == [(RUN, "s-1"), ("open-1", None)]


@FACTS_FIRST
def test_a_bare_address_shows_under_the_name_that_dns_recently_gave(timeline, order):
    facts = [agent(0), lookup(10, "up.paste.example", "cdn.example", "203.0.113.9")]
    traffic = [connection(at, dest_ip="203.0.113.9", bytes_out=at) for at in (1, 20, 9_000)]
    send_in(order, timeline, facts, traffic)
    hosts = timeline.column("SELECT host FROM network WHERE kind = 'conn' ORDER BY ts")
    assert hosts == [None, "up.paste.example", None]
    sent = timeline.rows("SELECT destination, bytes_out FROM destinations ORDER BY 1")
    assert sent == [("203.0.113.9", 9_001), ("paste.example", 20)]


def test_on_a_shared_address_a_clients_own_lookup_names_its_connection(timeline):
    mine, theirs = lookup(1, "a.example", "203.0.113.9"), lookup(2, "b.example", "203.0.113.9")
    timeline.send(mine, theirs | {"src_ip": "10.20.0.99"}, connection(3, dest_ip="203.0.113.9"))
    assert timeline.column("SELECT host FROM network WHERE kind = 'conn'") == ["a.example"]


def test_tenants_of_one_host_are_different_destinations(timeline):
    names = [
        "a.cdn.example.org",
        "b.cdn.example.org",
        "tenant-one.github.io",
        "tenant-two.github.io",
    ]
    timeline.send(*(connection(0, name) for name in names))
    assert timeline.column("SELECT destination FROM destinations ORDER BY 1") == [
        "example.org",
        *names[2:],
    ]


@pytest.mark.slow
def test_a_stream_of_late_facts_does_not_starve_a_long_sweep(timeline, monkeypatch):
    monkeypatch.setattr("runwatch.store.commit.REPROCESS_STEP", 5)
    timeline.send(*(connection(at * 10, "paste.example") for at in range(20)))
    timeline.store.commit([timeline.batch(agent(0))])
    for number in range(5):
        timeline.store.reprocess()
        timeline.store.commit([timeline.batch(agent(190, f"late-{number}", ips=["10.20.9.9"]))])
    assert timeline.column("SELECT DISTINCT agent FROM network") == ["s-1"]


@pytest.mark.slow
def test_a_late_fact_is_not_forgotten_by_a_crash_before_reprocessing(timeline):
    timeline.send(connection(10, "paste.example"))
    timeline.store.commit([timeline.batch(agent(0))])
    timeline.close()
    timeline.open()
    timeline.settle()
    assert timeline.alerts("boundary-breach") == [("critical", "s-1", "paste.example")]
