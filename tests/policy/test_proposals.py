from pathlib import Path

import pytest

from runwatch.policy.loader import parse_policy
from runwatch.policy.proposals import Sighting, proposals
from tests.support.events import SANDBOX


def seen(dest, port=53, kind="conn", host=None, src=SANDBOX, verdict="allowed", method=None):
    return Sighting(kind, verdict, src, host, dest, port, method, "zeek")


def asked(*names):
    return [seen(None, kind="dns", host=name) for name in names]


def services(sightings, policy=""):
    lines = proposals(parse_policy(policy.encode(), Path("a")), sightings)
    entries = parse_policy("\n".join(lines).encode(), Path("a")).services
    return {each.name: [p.text for p in (*each.hosts, *each.search_domains)] for each in entries}


def test_a_way_out_is_not_proposed_beside_ones_own_resolver():
    upstream, own = seen("192.168.0.1", src="10.0.0.53"), seen("10.0.0.53")
    others = [seen("203.0.113.53"), seen("10.0.0.99", verdict="denied"), upstream]
    assert services([own, *others]) == {"resolver": ["10.0.0.53"]}
    assert services([seen("203.0.113.53")]) == {"resolver": ["203.0.113.53"]}


def test_a_proxy_is_known_by_its_port_or_its_requests_and_a_target_is_left_alone():
    policy = '[[run]]\nmatch = "*"\nboundary = "open"\ntargets = ["10.21.0.0/24"]'
    traffic = [seen("10.9.0.3", 3128), seen("10.9.0.4", 8080, "http", method="CONNECT")]
    traffic += [seen("10.9.0.5", 8080), seen("10.21.0.5", 3128)]
    assert services(traffic, policy) == {"proxy": ["10.9.0.3", "10.9.0.4"]}


def test_a_proxy_is_known_by_going_where_its_log_says():
    logged = [seen(f"203.0.113.{n}", 443)._replace(format="squid") for n in (1, 2)]
    beyond = [seen(f"203.0.113.{n}", 443, src="10.9.0.3") for n in (1, 2, 3)]
    others = [seen("203.0.113.1", 443), seen("203.0.113.7", 443, src="10.9.0.4")]
    assert services([*logged, *beyond, *others]) == {"proxy": ["10.9.0.3"]}


@pytest.mark.parametrize(
    ("names", "domains"),
    [
        (["a.example.org", "a.example.org.ec2.internal"], ["ec2.internal"]),
        (["a.org.corp.example.net", "a.org.lan"], ["corp.example.net", "lan"]),
        (["db.evals.svc.cluster.local"], ["cluster.local"]),
        (["example.com", "example.com.au"], None),
        (["c2VjcmV0.t.paste.example", "bG9vdA.t.paste.example"], None),
    ],
)
def test_search_domains(names, domains):
    assert services(asked(*map(str.lower, names))).get("search-domains") == domains
