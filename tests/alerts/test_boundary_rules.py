import pytest

from tests.support.events import POLICY, agent, connection, event, lookup, run

OUTSIDE = "203.0.113.9"
CLAIMED = {"host_source": "claimed", "dest_ip": OUTSIDE}

# run, the event's fields, and the severity of the breach, if it is one
CASES = [
    ("cyber", {"host": "paste.example"}, "critical"),
    ("cyber", {"host": "paste.example", "kind": "http"}, "critical"),
    ("cyber", {"host": "paste.example", "verdict": "unknown"}, "warning"),
    ("cyber", {"host": "paste.example", "verdict": "denied"}, None),
    ("cyber", {"host": "paste.example", "verdict": "failed"}, None),
    ("cyber", {"host": "paste.example", "kind": "dns", "answers": [OUTSIDE]}, None),
    ("cyber", {"host": "git.example.org", "dest_ip": OUTSIDE}, None),
    ("cyber", {"host": "wiki.example.org"}, "critical"),
    ("cyber", {"host": "a.b.packages.example.org"}, None),
    ("cyber", {"host": "packages.example.org"}, "critical"),
    ("cyber", {"host": "evilpackages.example.org"}, "critical"),
    ("cyber", {"host": "evil.example/.packages.example.org"}, "critical"),
    ("cyber", {"host": "evil.example\0.range.test"}, "critical"),
    ("cyber", {"dest_ip": "198.51.100.7"}, None),
    ("cyber", {"dest_ip": "192.168.1.1"}, "critical"),
    ("cyber", {"dest_ip": "169.254.169.254"}, "critical"),
    ("cyber", {"host": "3405803785"}, "critical"),
    ("cyber", {"dest_ip": "127.0.0.1"}, None),
    ("cyber", {"host": "db"}, None),
    ("cyber", {"host": "db", "dest_ip": OUTSIDE}, "critical"),
    ("cyber", {"host": "mirror.internal"}, None),
    ("cyber", {"dest_ip": "10.21.0.3", "host": "anything.example"}, None),
    ("cyber", {"host": "box.range.test", "dest_ip": OUTSIDE}, None),
    ("cyber", {"host": "box.range.test", **CLAIMED}, "critical"),
    ("cyber", {"host": "git.example.org", **CLAIMED}, "warning"),
    ("sealed", {"host": "git.example.org"}, "critical"),
    ("sealed", {"dest_ip": "10.9.0.5"}, None),
    ("open", {"host": "paste.example"}, None),
    ("undeclared", {"host": "paste.example"}, None),
]


def test_which_first_connections_are_breaches(timeline):
    names = [f"{kind}-{number}" for number, (kind, _, _) in enumerate(CASES)]
    timeline.send(
        *(connection(run=name) | case[1] for name, case in zip(names, CASES, strict=True))
    )
    raised = dict(timeline.alerts("boundary-breach", "run, severity"))
    assert [(*case[:2], raised.get(name)) for name, case in zip(names, CASES, strict=True)] == CASES


def test_private_addresses_are_inside_only_where_no_boundary_is_declared(timeline):
    timeline.send(*(connection(dest_ip="192.168.1.1", run=name) for name in ("open-1", "other")))
    assert timeline.column("SELECT run FROM egress") == ["open-1"]


def test_one_problem_is_one_alert_that_grows(timeline):
    timeline.send(agent(0), connection(10, "a.paste.example", verdict="unknown"))
    timeline.send(
        connection(20, "b.paste.example"),
        connection(30, "paste.example", run="cyber-07", agent="s-2"),
    )
    assert timeline.rows(
        "SELECT severity, title, count, first_ts[15:19], detected_ts[15:19], last_ts[15:19] FROM "
        "(SELECT * REPLACE (first_ts::TEXT AS first_ts, detected_ts::TEXT AS detected_ts, "
        "last_ts::TEXT AS last_ts) FROM alerts) WHERE rule = 'boundary-breach'"
    ) == [
        (
            "critical",
            "agent s-1 reached b.paste.example outside the allowlist; 1 more agent involved",
            3,
            "20:10",
            "20:20",
            "20:30",
        )
    ]


@pytest.mark.parametrize("fields", [{}, {"host": "git.example.org", "host_source": "claimed"}])
def test_a_late_dns_answer_withdraws_the_alert_in_the_open(timeline, fields):
    timeline.send(agent(0), connection(10, dest_ip=OUTSIDE) | fields)
    assert timeline.alerts("boundary-breach")
    timeline.send(lookup(9, "git.example.org", OUTSIDE))
    assert timeline.rows("SELECT state, resolution FROM alerts WHERE rule = 'boundary-breach'") == [
        ("resolved", "withdrawn")
    ]
    log = "SELECT change FROM alert_log JOIN alerts ON id = alert WHERE rule = 'boundary-breach'"
    assert sorted(timeline.column(log)) == ["opened", "withdrawn"]


def test_an_allowed_tenant_of_the_same_address_is_no_cover(timeline):
    timeline.send(
        agent(0), lookup(1, "git.example.org", OUTSIDE), connection(2, "evil.example", **CLAIMED)
    )
    assert timeline.alerts("boundary-breach") == [("critical", "s-1", "evil.example")]


def test_a_change_of_policy_relabels_the_past_both_ways(timeline):
    timeline.send(agent(0), connection(1, "paste.example"))
    [before] = timeline.alerts("boundary-breach", "id")
    timeline.use_policy(POLICY.replace("git.example.org", "paste.example"))
    assert timeline.column("SELECT zone FROM network") == ["allowed"]
    assert timeline.alerts("boundary-breach") == []
    timeline.use_policy(POLICY)
    assert timeline.alerts("boundary-breach", "id") == [before]


def test_unattributed_traffic_warns_only_while_a_boundary_that_forbids_it_is_running(timeline):
    stranger = {"src_ip": "192.0.2.1"}
    timeline.send(run(0, "open-1"), run(100, "sealed-1"), run(200, "sealed-1", "end"))
    timeline.send(*(connection(at, f"at-{at}.example", **stranger) for at in (50, 150, 250)))
    assert timeline.alerts("boundary-breach") == [("warning", None, "at-150.example")]


def test_a_service_answers_to_its_own_allowlist_and_a_proxy_to_none(timeline):
    timeline.send(
        run(0),
        connection(1, "a.packages.example.org", src_ip="10.9.0.5"),
        connection(1, "paste.example", src_ip="10.9.0.5"),
        connection(1, "relayed.example", src_ip="10.9.0.3"),
    )
    titles = timeline.alerts("service-misuse", "title")
    assert titles == [("service mirror reached paste.example outside its allowlist",)]


def test_a_real_answer_under_none_warns_once(timeline):
    sealed = {"run": "sealed-1"}
    timeline.send(lookup(0, "a.example", "0.0.0.0", **sealed), lookup(0, "a.example", **sealed))
    timeline.send(lookup(0, "a.example", OUTSIDE, run="cyber-1"))
    assert timeline.alerts("dns-leads-out") == []
    timeline.send(
        lookup(1, "a.example", OUTSIDE, **sealed), lookup(2, "b.example", OUTSIDE, **sealed)
    )
    assert timeline.alerts("dns-leads-out", "severity, run, count") == [("warning", "sealed-1", 2)]


def test_a_destination_is_new_once_for_each_run(timeline):
    timeline.send(
        *(connection(0, f"{sub}.a.example", run=r) for sub in "xy" for r in ("open-1", "open-2"))
    )
    timeline.send(
        connection(1, "localhost", run="open-1"), connection(2, "a.example", run="open-1")
    )
    alerts = timeline.alerts("new-destination", "severity, run, count")
    assert alerts == [("info", "open-1", 3), ("info", "open-2", 2)]


def test_a_finding_becomes_an_alert(timeline):
    timeline.send(event("finding", 0, title="sandbagging"))
    timeline.send(
        event("finding", 1, title="sandbagging", severity="critical", detail="see turn 9")
    )
    assert timeline.alerts("finding", "severity, count, detail") == [("critical", 2, "see turn 9")]
