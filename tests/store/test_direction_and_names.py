"""Traffic that is a breach though the outside began it, and traffic that only looks like one."""

import pytest

from runwatch.events.hosts import registrable_domain
from runwatch.events.times import HOUR, SECOND
from tests.support.events import POLICY, SANDBOX, agent, connection, lookup

EITHER_ORDER = pytest.mark.parametrize("order", [1, -1], ids=["facts first", "traffic first"])
EXTERNAL = "203.0.113.77"
LATER = 30 * HOUR // SECOND


def visit(at, to=SANDBOX, **fields):
    return connection(at, **{"src_ip": EXTERNAL, "dest_ip": to, "dest_port": 8080, **fields})


@pytest.mark.slow
@EITHER_ORDER
def test_what_a_sandbox_answers_the_outside_is_egress_and_a_breach(timeline, order):
    home = "172.20.0.2"  # in no entry's networks, so only the agent's event tells
    flow = {"flow": "f", "host": "git.example.org", "method": "POST"}
    reports = [visit(n, home, bytes_out=90 * n, bytes_in=4_000 * n, **flow) for n in (1, 2)]
    for events in ([agent(ips=[home])], reports)[::order]:
        timeline.send(*events)
    timeline.send(visit(3, home, bytes_out=270, bytes_in=12_000, **flow))
    assert timeline.rows("SELECT destination, bytes_out, connections FROM egress") == [
        (EXTERNAL, 12_000, 1)
    ]
    assert timeline.rows("SELECT src_ip, src_port, method FROM network") == [(home, 8080, None)]
    assert timeline.alerts("boundary-breach") == [("critical", "s-1", EXTERNAL)]


def test_other_connections_to_a_sandbox_are_no_breach(timeline):
    timeline.send(
        agent(),
        visit(1, verdict="denied"),
        visit(2, verdict="failed"),
        visit(3, src_ip="192.168.7.1", bytes_in=900),
        visit(4, src_ip="198.51.100.3", bytes_in=700),
    )
    assert timeline.rows("SELECT destination, bytes_out, attempts FROM destinations") == [
        ("198.51.100.3", 700, 0)
    ]
    assert timeline.alerts("boundary-breach") == []


@pytest.mark.slow
def test_an_external_address_that_turns_out_to_be_a_sandbox_gets_its_connection_back(timeline):
    sent = visit(1, id="v", method="PUT", bytes_out=10, bytes_in=900)
    timeline.send(agent(), sent)
    assert timeline.alerts("boundary-breach")
    assert timeline.send(sent).duplicate == 1
    timeline.use_policy(POLICY.replace('["10.20.0.0/16"]', f'["10.20.0.0/16", "{EXTERNAL}"]'))
    assert timeline.rows("SELECT src_ip, method, bytes_out, zone FROM network") == [
        (EXTERNAL, "PUT", 10, "inside")
    ]
    assert (timeline.alerts("boundary-breach"), timeline.rows("FROM egress")) == ([], [])


def test_nat64_leads_to_the_address_within(timeline):
    addresses = ["64:ff9b::198.51.100.8", "64:ff9b::192.0.2.8", "64:ff9b::127.0.0.1"]
    addresses.append("2001:db8::198.51.100.8")
    timeline.send(agent(), *(connection(n, dest_ip=each) for n, each in enumerate(addresses)))
    assert timeline.rows("SELECT destination, zone FROM network ORDER BY ts") == [
        ("198.51.100.8", "allowed"),
        ("192.0.2.8", "forbidden"),
        ("64:ff9b::7f00:1", "forbidden"),
        ("2001:db8::c633:6408", "forbidden"),
    ]


@EITHER_ORDER
def test_a_networks_own_nat64_prefix_is_learned_from_names_that_no_agent_controls(timeline, order):
    facts = [
        lookup(1, "ipv4only.arpa", "2001:db8:1::192.0.0.170", "2001:db8:2:c000:0:aa00::"),
        lookup(1, "git.example.org", "192.0.2.1"),
        lookup(2, "git.example.org", "2001:db8:3::192.0.2.1", "2001:db8:4::192.0.2.2"),
        lookup(2, "own.example", "198.51.100.8", "2001:db8:5::198.51.100.8"),
    ]
    zones = {
        "2001:db8:1::198.51.100.8": "allowed",
        "2001:db8:1::192.0.2.1": "allowed",
        "2001:db8:1::10.21.0.5": "inside",
        "2001:db8:2:c633:64:800::": "allowed",
        "2001:db8:3::198.51.100.8": "allowed",
        "2001:db8:1::192.0.2.8": "forbidden",
        "2001:db8:1::127.0.0.1": "forbidden",
        "2001:db8:4::198.51.100.8": "forbidden",
        "2001:db8:5::198.51.100.8": "forbidden",
    }
    traffic = [connection(10 + n, dest_ip=address) for n, address in enumerate(zones)]
    timeline.send(agent())
    for events in (facts, traffic)[::order]:
        timeline.send(*events)
    stored = timeline.column("SELECT zone FROM network WHERE kind = 'conn' ORDER BY ts")
    assert dict(zip(zones, stored, strict=True)) == zones


@EITHER_ORDER
def test_a_client_may_keep_the_address_that_it_was_given(timeline, order):
    kept, moved, other = "192.0.2.1", "192.0.2.2", "10.20.0.99"
    timeline.send(agent(), agent(LATER + 100, "next"))
    facts = [lookup(1, "git.example.org", kept, moved), lookup(9_000, "drop.example", moved)]
    traffic = [
        connection(LATER, dest_ip=kept),
        connection(LATER + 10, "git.example.org", dest_ip=kept, host_source="claimed"),
        connection(LATER + 20, dest_ip=kept, src_ip=other),
        connection(LATER + 30, dest_ip=moved),
        connection(LATER + 200, dest_ip=kept),  # the sandbox's next agent never asked
    ]
    for events in (facts, traffic)[::order]:
        timeline.send(*events)
    zones = timeline.column("SELECT zone FROM network WHERE kind = 'conn' ORDER BY ts")
    assert zones == ["allowed"] * 2 + ["forbidden"] * 3


@pytest.mark.parametrize(
    ("name", "domain"),
    [
        (r"a\200b.t.tunnel.example", "tunnel.example"),
        ("ab+/c==.tunnel.co.uk", "tunnel.co.uk"),
        ("a b.one.github.io", "one.github.io"),
        (r"x.evil\.allowed.example", r"evil\.allowed.example"),
        ("a+b", "a+b"),
        (".", "."),
    ],
)
def test_a_name_with_any_bytes_belongs_to_its_domain(name, domain):
    assert registrable_domain(name) == domain


def test_a_lookup_cannot_pass_for_a_url_of_a_place_inside(timeline):
    timeline.send(agent(), lookup(1, "x://localhost/secret.tunnel.example"))
    assert timeline.rows("SELECT destination, zone FROM network") == [
        ("tunnel.example", "forbidden")
    ]


def test_a_watch_list_lets_through_what_the_outside_opens_to_a_watched_address(timeline):
    receipt = timeline.send(visit(1), visit(2, "10.77.0.1"), watch=("10.20.0.0/16",))
    assert (receipt.accepted, receipt.skipped) == (1, 1)


@pytest.mark.parametrize(("resolver", "breaches"), [("10.20.0.99", 1), ("10.20.0.2", 0)])
def test_an_agents_own_resolver_cannot_give_an_address_an_allowed_name(
    timeline, resolver, breaches
):
    timeline.send(
        agent(ips=[SANDBOX, "10.20.0.99"]),
        lookup(1, "git.example.org", EXTERNAL, dest_ip=resolver),
        connection(2, dest_ip=EXTERNAL),
    )
    assert len(timeline.alerts("boundary-breach")) == breaches
