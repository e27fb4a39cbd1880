"""A record that shows a contact is never passed over, and its bytes count once."""

import pytest

from runwatch.events.times import parse_time
from tests.support.events import POLICY, SANDBOX, START, agent
from tests.support.logs import (
    OUTSIDE,
    as_line,
    envoy,
    eve,
    hubble,
    iso,
    netfilter,
    squid,
    zeek,
    zeek_conn,
)

PROXY = {"dest": "10.10.0.9", "dest_port": 3128}
DECLARED = """
[[run]]
match = "*"
boundary = "allowlist"
allow = ["git.example.org"]

[[service]]
name = "proxy"
role = "proxy"
hosts = ["10.10.0.9"]
"""


def log(timeline, *records):
    timeline.send(agent(), *(as_line(record).encode() for record in records))


def egress(timeline):
    return timeline.rows("SELECT sum(bytes_out), sum(connections) FROM egress")


def seen_by_zeek(method, url, status, **more):
    return zeek(method=method, uri=url, host="x.example", status_code=status, **(PROXY | more))


def seen_by_suricata(method, url, status):
    return eve("http", http={"http_method": method, "url": url, "status": status}, **PROXY)


@pytest.mark.parametrize("seen", [seen_by_zeek, seen_by_suricata])
@pytest.mark.parametrize(
    ("method", "url", "status", "beyond"),
    [
        ("CONNECT", "paste.example:22", 200, [("paste.example", 22, "allowed")]),
        ("CONNECT", "paste.example:22", 403, [("paste.example", 22, "denied")]),
        ("CONNECT", "paste.example:22", 503, [("paste.example", 22, "failed")]),
        ("CONNECT", "paste.example:22", 407, []),
        ("PUT", "http://paste.example/a", 201, [("paste.example", 80, "allowed")]),
        ("PUT", "http://paste.example:81/a", 404, [("paste.example", 81, "unknown")]),
        ("GET", "/?next=http://paste.example/", 200, []),
    ],
)
def test_a_request_to_a_proxy_shows_where_it_led(decoded, seen, method, url, status, beyond):
    # After a first row, Zeek's are tried by the fast path.
    _, to_proxy, *onward = decoded(zeek_conn(), seen(method, url, status)).events
    assert to_proxy.dest_ip == PROXY["dest"]
    assert [(e.reported_host, e.dest_port, e.verdict) for e in onward] == beyond


@pytest.mark.slow
def test_a_granted_tunnel_is_judged_by_both_its_ends(timeline):
    timeline.use_policy(DECLARED)
    socks = {"request.name": "socks.example", "request_p": 22, "status": "succeeded"}
    log(
        timeline,
        seen_by_zeek("CONNECT", "paste.example:443", 200),
        seen_by_zeek("CONNECT", "refused.example:443", 403, uid="C2"),
        seen_by_zeek("CONNECT", "git.example.org:443", 200, uid="C3"),
        seen_by_zeek("CONNECT", "git.example.org:443", 200, uid="C4", dest=OUTSIDE),
        zeek(uid="C5", **PROXY, **socks),
    )
    assert timeline.alerts("boundary-breach", "severity, destination") == [
        ("critical", place) for place in (OUTSIDE, "paste.example", "socks.example")
    ]


def deliver(timeline, records, together):
    for some in [records] if together else [[each] for each in records]:
        log(timeline, *some)


def places(timeline):
    return timeline.rows("SELECT destination, bytes_out, connections FROM destinations ORDER BY 1")


def flow_to_proxy(sent):
    return eve("flow", flow={"pkts_toclient": 4, "bytes_toserver": sent}, **PROXY)


TUNNEL = ("CONNECT", "paste.example:443", 200)
BY_ZEEK = [seen_by_zeek(*TUNNEL), zeek_conn(sent=90_000, **PROXY)]
BY_SURICATA = [seen_by_suricata(*TUNNEL), flow_to_proxy(90_000)]


@pytest.mark.slow
@pytest.mark.parametrize(("order", "together"), [(1, True), (1, False), (-1, False)])
@pytest.mark.parametrize(
    "records",
    [BY_ZEEK, [*BY_SURICATA, *BY_ZEEK, squid(tail="sent=89000 port=40000 origin=-")]],
    ids=["one sensor", "three"],
)
def test_a_tunnels_bytes_are_egress_to_where_it_led(timeline, records, order, together):
    timeline.use_policy(DECLARED)
    deliver(timeline, records[::order], together)
    assert places(timeline) == [("paste.example", 90_000, 1)]
    assert egress(timeline) == [(90_000, 1)]


@pytest.mark.slow
def test_the_writes_on_a_connection_to_a_proxy_share_its_bytes(timeline):
    timeline.use_policy(DECLARED)
    asked = [("GET", "a", 200), ("PUT", "b", 201), ("PUT", "c", 403), ("PUT", "d", 201)]
    requests = [seen_by_suricata(verb, f"http://{to}.example/", code) for verb, to, code in asked]
    deliver(timeline, [flow_to_proxy(8_000), *requests], together=False)
    sent = {place: size for place, size, _ in places(timeline) if size is not None}
    assert sent == {"b.example": 4_000, "d.example": 4_000}


@pytest.mark.slow
def test_a_public_server_that_grants_a_tunnel_keeps_the_bytes(timeline):
    log(timeline, seen_by_zeek(*TUNNEL, dest=OUTSIDE), zeek_conn(sent=700, dest_port=3128))
    assert places(timeline) == [(OUTSIDE, 700, 1), ("paste.example", None, 1)]


@pytest.mark.slow
def test_a_web_server_that_answers_a_full_url_is_not_taken_for_a_proxy(timeline):
    server = {"dest": "10.21.0.5", "dest_port": 80}
    log(
        timeline,
        seen_by_zeek("PUT", "http://paste.example/", 200, **server),
        seen_by_zeek("GET", "http://169.254.169.254/", 200, uid="C2", **server),
        seen_by_zeek("GET", "http://drop.example/", 200, uid="C3", dest="10.21.0.6"),
    )
    criticals = "SELECT DISTINCT destination FROM alerts WHERE severity = 'critical' ORDER BY 1"
    assert timeline.column(criticals) == ["drop.example"]
    assert ("warning", "s-1", "paste.example") in timeline.alerts("boundary-breach")
    timeline.use_policy(POLICY.replace("10.9.0.3", server["dest"]))
    assert timeline.column(criticals) == ["169.254.169.254", "drop.example", "paste.example"]


def test_a_write_that_the_server_turned_down_keeps_its_status(decoded):
    got = decoded(
        *[zeek(method="PUT", uri="/a", host="a.example", status_code=401)] * 2,
        eve("http", http={"http_method": "PUT", "url": "/a", "status": 401}),
        squid(0, "TCP_MISS/401", "PUT http://a.example/"),
        envoy("401 -"),
        squid(0, "TCP_DENIED_REPLY/403", "PUT http://a.example/"),
    )
    assert [event.extra for event in got.events] == ['{"http_status":401}'] * 5 + [None]


def netflow(size, flags, **more):
    return eve("netflow", netflow={"bytes": size}, tcp={"tcp_flags": flags}, **more)


def test_the_two_halves_of_a_netflow_are_one_connection(timeline):
    refused = {"flow_id": 78, "dest_port": 25}
    log(
        timeline,
        netflow(7_000, "1b"),
        netflow(60, "02", **refused),
        netflow(900_000, "1b", reverse=True),
        netflow(54, "14", reverse=True, **refused),
    )
    assert egress(timeline) == [(7_000, 1)]
    assert timeline.column("SELECT DISTINCT src_ip FROM network") == [SANDBOX]


def test_a_suricata_alert_is_a_finding_and_a_contact(decoded):
    about = {"signature": "Reverse shell", "signature_id": 9, "severity": 1}
    alert = eve("alert", alert=about, app_proto="ssh", flow={"bytes_toserver": 700})
    contact, finding = decoded(alert, watch=("10.20.0.0/16",)).events
    assert (contact.dest_ip, contact.bytes_out) == (OUTSIDE, 700)
    assert (finding.title, finding.severity) == ("Suricata: Reverse shell", "warning")
    assert f"from {SANDBOX} to {OUTSIDE}" in finding.detail
    assert decoded(alert, watch=("10.99.0.0/16",)).events == []
    limited = decoded(alert, types=("network",))
    assert (len(limited.events), limited.rejects) == (1, [])


@pytest.mark.parametrize("proto", ["unknown_transport", "icmp", "udp"])
def test_zeek_counts_whole_packets_where_it_has_no_payload_size(decoded, proto):
    row = zeek(proto=proto, conn_state="OTH", orig_ip_bytes=1_400, resp_pkts=1)
    assert [event.bytes_out for event in decoded(row, row).events] == [1_400] * 2


def test_envoys_periodic_lines_are_running_totals(timeline):
    tunnel = {"start_time": iso(5), "upstream_host": f"{OUTSIDE}:22", "bytes_sent": 9}
    tunnel["downstream_remote_address"] = f"{SANDBOX}:40001"
    log(
        timeline,
        *(envoy(sizes=f"{sent} 9") for sent in (100, 200, 300)),
        envoy(sizes="20 9").replace("r-1", "r-2"),
        *(tunnel | {"bytes_received": sent} for sent in (1_000, 4_000)),
    )
    assert egress(timeline) == [(4_320, 3)]


@pytest.mark.parametrize(
    ("lines", "total"),
    [
        ([(10_001, 100), (20_003, 200), (24_500, 300)], (300, 1)),
        ([(10_000, 100), (10_001, 100), (12_300, 150), (14_700, 400)], (550, 2)),
        ([(10_000, 900), (12_300, 100)], (1_000, 2)),
        ([(4_300, 100), (4_300, 100), (9_700, 500)], (700, 3)),
    ],
    ids=["flushed", "two flushed", "smaller", "never flushed"],
)
def test_envoys_default_tcp_lines_are_joined_only_after_a_flush(timeline, lines, total):
    head, tail = f'[{iso()}] "- - -" 0 -', f'- "-" "-" "-" "-" "{OUTSIDE}:22"'
    log(timeline, *(f"{head} {sent} 9 {duration} {tail}" for duration, sent in lines))
    assert egress(timeline) == [total]


@pytest.mark.slow
def test_what_a_sidecar_serves_to_a_public_address_is_egress_once(timeline):
    def served(client, cluster, upstream, local):
        line = envoy(upstream=upstream).replace(iso(), iso(len(cluster) / 1000))
        return f"{line} {cluster} - {local} {client} -"

    pod, visitor = f"{SANDBOX}:80", f"{OUTSIDE}:50000"
    log(
        timeline, *(served(c, "inbound|80||", "127.0.0.1:80", pod) for c in (visitor, "10.0.0.2:9"))
    )
    assert places(timeline) == [(OUTSIDE, 70_000, 1)]
    assert timeline.alerts("boundary-breach") == [("critical", "s-1", OUTSIDE)]
    log(timeline, served(visitor, "outbound|80||gateway", pod, "10.0.0.2:443"))
    assert places(timeline) == [(OUTSIDE, 70_000, 1)]


HOME = "172.20.0.2"  # in no entry's networks, so only the agent's event tells
VISITOR = {"src": OUTSIDE, "port": 50_000, "dest": HOME, "dest_port": 80}


@pytest.mark.parametrize("order", [1, -1], ids=["agent first", "agent last"])
@pytest.mark.parametrize(
    "packets",
    [
        [hubble(1, **VISITOR), hubble(1, "SYN ACK", reply=True, **VISITOR)],
        [
            f"{iso(1)} gw kernel: ACCEPT IN=a OUT=b SRC={src} DST={dest} PROTO=TCP {rest}"
            for src, dest, rest in (
                (OUTSIDE, HOME, "SPT=50000 DPT=80 SYN"),
                (HOME, OUTSIDE, "SPT=80 DPT=50000 ACK PSH"),
            )
        ],
    ],
    ids=["hubble", "netfilter"],
)
def test_both_directions_of_a_connection_from_outside_are_one(timeline, packets, order):
    for records in ([agent(ips=[HOME])], packets)[::order]:
        timeline.send(*(as_line(record).encode() for record in records))
    assert places(timeline) == [(OUTSIDE, None, 1)]
    assert timeline.column("SELECT src_ip FROM connections") == [HOME]


def ztunnel(rest, src=f"{SANDBOX}:40000", dest=f"{OUTSIDE}:443"):
    return f"{iso(2)}\tinfo\taccess\tconnection complete\tsrc.addr={src} dst.addr={dest} {rest}"


def test_ztunnel(decoded):
    out = 'direction="outbound" src.workload="sb-1" duration="2000ms"'
    as_json = {"scope": "access", "time": iso(), "direction": "outbound", "bytes_sent": 5}
    got = decoded(
        f"{iso()}\tinfo\txds::client\tstream established",
        ztunnel(f"{out} bytes_sent=700 bytes_recv=9"),
        ztunnel(f'{out} bytes_sent=0 error="connection closed due to policy rejection: none"'),
        ztunnel(f'{out} bytes_sent=0 error="io error: deadline has elapsed"'),
        ztunnel('direction="inbound" bytes_sent=8', dest="10.20.0.15:80"),
        ztunnel('direction="inbound" bytes_sent=8', src=f"{OUTSIDE}:5", dest=f"{SANDBOX}:80"),
        as_json | {"src.addr": f"{SANDBOX}:1", "dst.addr": f"{OUTSIDE}:2"},
    )
    assert [(e.bytes_out, e.verdict) for e in got.events] == [
        (700, "allowed"), (0, "denied"), (0, "failed"), (8, "allowed"), (5, "allowed"),
    ]  # fmt: skip
    assert {(e.src_ip, e.dest_ip) for e in got.events} == {(SANDBOX, OUTSIDE)}
    assert (got.events[0].ts, got.events[0].labels) == (START * 10**6, '{"pod":"sb-1"}')
    assert (got.skipped.total(), got.rejects) == (2, [])


@pytest.mark.parametrize(
    "record",
    [
        f"2 1 eni-1 {SANDBOX} {OUTSIDE} 80 50000 6 9 5000 {START} {START} ACCEPT OK",
        netfilter(rest="SPT=80 DPT=50000 ACK PSH"),
        hubble(0, "PSH ACK", reply=True, src=OUTSIDE, dest=SANDBOX),
    ],
    ids=["vpcflow", "netfilter", "hubble"],
)
def test_an_answer_to_a_public_address_is_a_contact(decoded, record):
    [event] = decoded(record).events
    assert (event.src_ip, event.dest_ip, event.verdict) == (SANDBOX, OUTSIDE, "allowed")


@pytest.mark.parametrize(
    "records",
    [
        [eve("novel", novel={})],
        [zeek(_path="novel")],
        [zeek_conn(), {"ts": START, "to": OUTSIDE}],
        [envoy(), f"tcp {SANDBOX}:40000 -> {OUTSIDE}:443"],
    ],
    ids=["suricata", "zeek", "after zeek", "after envoy"],
)
def test_an_unknown_kind_of_record_is_rejected(decoded, records):
    got = decoded(*records)
    assert (len(got.rejects), got.skipped.total()) == (1, 0)


def test_a_vpc_header_may_hold_digits(decoded):
    got = decoded("srcaddr dstaddr start asg-tag-2", f"{SANDBOX} {OUTSIDE} {START} -")
    assert ([event.dest_ip for event in got.events], got.rejects) == ([OUTSIDE], [])


@pytest.mark.parametrize(
    "lines",
    [[squid(), squid(1)], [zeek_conn(), zeek_conn(1)], ["ts,host", *[f"{START},a.example"] * 2]],
    ids=["text", "json", "csv"],
)
def test_the_line_after_a_hole_is_read(decoded, lines):
    got = decoded(*("\0" * 4_096 + as_line(line) for line in lines))
    assert (len(got.events), got.rejects) == (2, [])


@pytest.mark.parametrize(
    "cell",
    [
        "25 Jul 2026 19:20:00",
        "25-Jul-26 19:20",
        "July 25, 2026 at 7:20 PM",
        "Sat, 25 Jul 2026 17:20:00 GMT",
        "25/Jul/2026:18:20:00.000 +0100",
    ],
)
def test_a_date_may_name_its_month(decoded, cell):
    [event] = decoded("ts,host", f'"{cell}",a.example', timezone="Europe/Berlin").events
    assert event.ts == START * 10**6


@pytest.mark.parametrize("text", ["25 Jul 2026 19:20 CST", "31 Feb 2026 19:20", "25 Jul 19:20"])
def test_a_doubtful_date_is_not_guessed(text):
    with pytest.raises(ValueError, match="not a time"):
        parse_time(text)
