"""What each sensor's records mean."""

import pytest

from tests.support.events import SANDBOX, START, agent
from tests.support.logs import (
    OUTSIDE,
    as_line,
    coredns,
    dnsmasq,
    envoy,
    eve,
    hubble,
    hubble_lookup,
    netfilter,
    squid,
    vpc,
    zeek,
    zeek_conn,
    zeek_dns,
    zeek_tsv,
)

RECIPE = "sent=90000 port=40000 origin="


def log(timeline, *records, **settings):
    return timeline.send(*(as_line(record).encode() for record in records), **settings)


def egress(timeline):
    return timeline.rows(
        "SELECT destination, sum(bytes_out), sum(connections) FROM egress GROUP BY ALL ORDER BY ALL"
    )


@pytest.mark.parametrize(
    ("record", "verdict"),
    [
        (zeek_conn(state="RSTO"), "allowed"),
        (zeek_conn(sent=0, state="S0"), "failed"),
        (zeek_conn(sent=0, state="REJ"), "failed"),
        (zeek_conn(state="OTH", resp_pkts=0), "unknown"),
        (zeek_conn(state="OTH", resp_pkts=0, proto="icmp"), "failed"),
        (zeek_dns(0, "a.example", rcode_name="REFUSED", rejected=True), "failed"),
        (eve("flow", flow={"pkts_toclient": 0}), "failed"),
        (eve("flow", flow={"pkts_toclient": 1}, tcp={"tcp_flags_tc": "14"}), "failed"),
        (eve("flow", flow={"pkts_toclient": 9}, tcp={"tcp_flags_tc": "1e"}), "allowed"),
        (eve("flow", flow={"pkts_toclient": 0, "action": "drop"}), "denied"),
        (eve("alert", alert={"action": "blocked"}), "denied"),
        (eve("drop", reverse=True, direction="to_client", drop={}), "denied"),
        (hubble(verdict="AUDIT"), "allowed"),
        (hubble(verdict="DROPPED"), "denied"),
        (hubble(verdict="REDIRECTED"), "unknown"),
        (hubble(0, "", port=53, dest_port=40_000, is_reply=None), "allowed"),
        (squid(0, "TCP_DENIED/403", route="HIER_NONE/-"), "denied"),
        (squid(0, "TCP_MISS/403", "GET http://paste.example/"), "allowed"),
        (squid(0, "TCP_TUNNEL/503"), "failed"),
        (squid(0, "TCP_MISS/503", "GET http://paste.example/", tail=RECIPE + "503"), "allowed"),
        (squid(0, "TCP_MISS_ABORTED/000", "PUT http://a.example/", tail=RECIPE + "-"), "unknown"),
        (squid(0, "TCP_DENIED_REPLY/403", "PUT http://a.example/"), "allowed"),
        (squid(0, "TCP_DENIED_REPLY/403", "GET http://a.example/", route="HIER_NONE/-"), "denied"),
        (squid(0, "TCP_MISS/407", "PUT http://a.example/"), "allowed"),
        (squid(0, "TCP_MISS/407", "PUT http://a.example/", route="FIRSTUP_PARENT/p"), "denied"),
        (squid(0, "TCP_MISS/503", "PUT http://a.example/"), "unknown"),
        (
            squid(0, "TCP_MISS/503", "GET http://a.example/", tail="sent=9 port=9 origin=-"),
            "failed",
        ),
        (zeek_conn(sent=10**6, state="S0", proto="udp"), "unknown"),
        (zeek_conn(sent=90, state="S0", proto="udp"), "failed"),
        (zeek(auth_attempts=1), "allowed"),
        (eve("ssh", ssh={}), "allowed"),
        (eve("flow", proto="UDP", flow={"pkts_toclient": 0, "bytes_toserver": 10**6}), "unknown"),
        (eve("alert", alert={}, flow={"pkts_toclient": 0}), "failed"),
        (eve("alert", alert={}, flow={"pkts_toclient": 1}), "unknown"),
        (eve("alert", reverse=True, alert={}, app_proto="tls", flow={}), "allowed"),
        (envoy("403 -"), "allowed"),
        (envoy("403 UAEX", upstream="-"), "denied"),
        (envoy('403 - rbac_access_denied_matched_policy[none] - "-"', upstream="-"), "denied"),
        (envoy("404 NR", upstream="-"), "failed"),
        (envoy('503 UF,URX reset - "TLS error: no cipher"'), "failed"),
        (envoy("504 UT"), "unknown"),
        (envoy("0 DC", "0 0"), "failed"),
        (envoy("503 UpstreamConnectionFailure"), "failed"),
        (zeek_conn(state="RSTOS0", history="SADR"), "unknown"),
        (zeek_conn(state="RSTOS0", history="SR"), "failed"),
        (eve("flow", flow={"pkts_toclient": 0}, tcp={"tcp_flags_ts": "1b"}), "unknown"),
        (eve("flow", flow={"pkts_toclient": 1}, tcp={"tcp_flags_ts": "02"}), "failed"),
        (
            eve("flow", flow={"pkts_toclient": 9, "bytes_toserver": 10**5, "action": "drop"}),
            "allowed",
        ),
        (squid(0, "TCP_REDIRECT/302", "GET http://a.example/", route="HIER_NONE/-"), "denied"),
        (netfilter("not allowed: "), "denied"),
        (f"5 eni-1 {SANDBOX} {OUTSIDE} 1 2 6 9 {START} {START} REJECT OK 2 - - egress", "denied"),
        (coredns(code="NXDOMAIN"), "failed"),
        (vpc(action="REJECT"), "denied"),
        (netfilter("[UFW BLOCK] "), "denied"),
        (netfilter("fw-drop"), "denied"),
        (netfilter("out: "), "unknown"),
        (netfilter(rest="SPT=80 DPT=50000 SYN"), "allowed"),
    ],
    ids=lambda value: value if value in ("allowed", "denied", "failed", "unknown") else "",
)
def test_verdicts(decoded, record, verdict):
    [event] = (each for each in decoded(record).events if each.type == "network")
    assert (event.src_ip, event.verdict) == (SANDBOX, verdict)


@pytest.mark.parametrize(
    "record",
    [
        hubble(0, "SYN ACK", reply=True, is_reply=None),
        hubble(0, "PSH ACK", reply=True, is_reply=None),
        hubble(trace_observation_point="FROM_ENDPOINT"),
        hubble(verdict="TRACED"),
        squid(0, "TCP_DENIED/407", route="HIER_NONE/-"),
        eve("fileinfo", reverse=True, fileinfo={}),
        squid(0, "TCP_DENIED/407", "POST http://a.example/", route="HIER_NONE/-"),
        vpc(reply=True),
        netfilter(
            packet=f"SRC={OUTSIDE} DST={SANDBOX} PROTO=TCP", rest="SPT=443 DPT=40000 ACK SYN"
        ),
        netfilter(rest="SPT=443 DPT=40000 ACK RST"),
        netfilter(
            packet=f"SRC={SANDBOX} DST={OUTSIDE} PROTO=ICMP TYPE=3 CODE=3",
            rest=f"[SRC={OUTSIDE} DST={SANDBOX} PROTO=UDP SPT=1 DPT=2 ]",
        ),
    ],
    ids=lambda _: "",
)
def test_what_adds_no_connection_is_skipped_by_name(decoded, record):
    got = decoded(record)
    assert (got.events, got.rejects, got.skipped.total()) == ([], [], 1)


def test_bytes_are_those_that_the_sandbox_sent(decoded):
    flow = {"pkts_toclient": 4, "bytes_toserver": 1_000, "bytes_toclient": 70_000}
    guessed = zeek_conn(sent=3 * 10**9, orig_ip_bytes=1_000)
    records = zeek_conn(), guessed, eve("flow", flow=flow), envoy(), vpc(), squid(), hubble()
    sent = [event.bytes_out for event in decoded(*records, netfilter()).events]
    assert sent == [1_000] * 5 + [None] * 3


@pytest.mark.slow
@pytest.mark.parametrize("together", [True, False])
def test_a_connection_seen_by_everything_counts_once(timeline, together):
    sightings = [
        zeek(server_name="paste.example"),
        zeek_conn(sent=90_000),
        eve("tls", tls={"sni": "paste.example"}),
        eve("flow", 70, flow={"start": START, "pkts_toclient": 4, "bytes_toserver": 91_000}),
        squid(1, tail=RECIPE + "-"),
        hubble(),
        hubble(0, "SYN", node_name="node-2"),
        hubble(1, "SYN ACK", reply=True),
        hubble(1, "ACK FIN"),
        vpc(sent=92_000),
        vpc(sent=92_000, eni="eni-nat"),
        vpc(sent=70_000, reply=True),
    ]
    timeline.send(agent())
    for records in [sightings] if together else [[each] for each in sightings]:
        log(timeline, *records)
    assert egress(timeline) == [("paste.example", 92_000, 1)]
    assert timeline.alerts("boundary-breach") == [("critical", "s-1", "paste.example")]


@pytest.mark.parametrize("together", [True, False])
def test_slices_add_up_and_a_socket_used_again_later_is_new(timeline, together):
    timeline.send(agent())
    slices = [vpc(0), vpc(60), vpc(600), vpc(7_200, sent=5)]
    for records in [slices] if together else [[each] for each in slices]:
        log(timeline, *records)
    assert egress(timeline) == [(OUTSIDE, 3_005, 2)]
    assert timeline.column("SELECT bytes_out FROM network ORDER BY ts") == [3_000, 5]


@pytest.mark.slow
def test_with_needs_answer_a_lone_syn_is_only_an_attempt(timeline):
    timeline.send(agent())
    log(timeline, hubble(), hubble(1), needs_answer=True)
    assert timeline.alerts("boundary-breach") == []
    other = {"dest": "203.0.113.10"}
    log(timeline, hubble(5, **other), hubble(5, "ACK", **other), needs_answer=True)
    assert timeline.rows(
        "SELECT destination, connections, attempts FROM destinations ORDER BY 1"
    ) == [
        ("203.0.113.10", 1, 0),
        (OUTSIDE, 0, 1),
    ]
    assert timeline.alerts("boundary-breach") == [("critical", "s-1", "203.0.113.10")]


def test_a_packet_that_was_logged_and_then_refused_is_no_breach(timeline):
    request = {"type": "REQUEST", "http": {"method": "GET", "url": "http://paste.example/"}}
    refusals = hubble(verdict="REDIRECTED"), hubble(verdict="DROPPED", l7=request)
    other = {"rest": "SPT=40001 DPT=443 SYN"}
    log(
        timeline,
        agent(),
        *refusals,
        netfilter("AUDIT ", **other),
        netfilter("BLOCK ", **other),
        year=2026,
    )
    assert timeline.alerts("boundary-breach") == []
    assert timeline.column("SELECT sum(attempts) FROM destinations") == [2]


@pytest.mark.slow
def test_a_line_that_comes_again_by_another_way_counts_once(timeline):
    lines = squid(tail=RECIPE + "-").replace(".000", ".125"), vpc().replace("40000", "40001")
    assert log(timeline, *lines, source="http").accepted == 2
    assert log(timeline, *lines, source="import", run="cyber-07").duplicate == 2
    # With no port, two equal lines may well be two requests.
    assert log(timeline, squid(), squid()).accepted == 2


def suricata_dns(kind, reverse, **dns):
    return eve("dns", reverse=reverse, dest="10.0.0.53", dest_port=53, dns={"type": kind, **dns})


ASKED, RECORD = [{"rrname": "git.example.org"}], {"rrname": "edge.example.net", "rdata": OUTSIDE}


@pytest.mark.parametrize(
    "lookup",
    [
        [zeek_dns(0, "git.example.org", "edge.example.net", OUTSIDE)],
        [suricata_dns("query", False, **ASKED[0]), suricata_dns("answer", True, **RECORD)],
        [suricata_dns("answer", False, version=2, **ASKED[0], grouped={"A": [OUTSIDE]})],
        [
            suricata_dns("request", False, version=3, queries=ASKED),
            suricata_dns("response", True, version=3, queries=ASKED, answers=[RECORD]),
        ],
        hubble_lookup(0, "git.example.org", OUTSIDE)[1:],
    ],
    ids=["zeek", "suricata 1", "suricata 2", "suricata 3", "hubble"],
)
def test_an_answer_names_the_address_by_what_the_client_asked(timeline, lookup):
    log(timeline, agent(), *lookup, netfilter().replace("Jul 25 17:20:00", "2026-07-25T17:20:05Z"))
    assert timeline.rows("SELECT kind, agent, host, zone FROM network ORDER BY kind") == [
        ("conn", "s-1", "git.example.org", "allowed"),
        ("dns", "s-1", "git.example.org", "allowed"),
    ]


def test_dnsmasq_pairs_interleaved_answers_with_their_questions(timeline):
    lines = dnsmasq(
        f"query[A] a.example from {SANDBOX}",
        f"query[AAAA] a.example from {SANDBOX}",
        "query[A] b.example from 10.20.0.15",
        "query[A] blocked.example from 10.20.0.15",
        "config blocked.example is 0.0.0.0",
        "reply b.example is <CNAME>",
        "reply edge.example.net is 203.0.113.2",
        "reply edge.example.net is 203.0.113.3",
        "reply a.example is 203.0.113.1",
        "reply a.example is 2001:db8::1",
        "query[A] gone.example from 10.20.0.15",
        "reply gone.example is NXDOMAIN",
    )
    log(timeline, *lines, year=2026)
    assert timeline.rows("SELECT src_ip, host, answers, verdict FROM network ORDER BY seq") == [
        (SANDBOX, "a.example", ["203.0.113.1"], "allowed"),
        (SANDBOX, "a.example", ["2001:db8::1"], "allowed"),
        ("10.20.0.15", "b.example", ["203.0.113.2", "203.0.113.3"], "allowed"),
        ("10.20.0.15", "blocked.example", None, "denied"),
        ("10.20.0.15", "gone.example", None, "failed"),
    ]


def test_a_sensors_own_losses_are_gaps(timeline):
    stats = [{**eve("stats", n), "stats": {"capture": {"kernel_drops": n}}} for n in (0, 4, 4, 10)]
    log(
        timeline,
        {"lost_events": {"source": "RING", "num_events_lost": "12"}, "time": START},
        {"ts": START, "peer": "zeek", "gaps": 3, "acks": 90, "percent_lost": 3.3},
        f"2 111122223333 eni-1 - - - - - - - {START} {START} - SKIPDATA",
        *stats,
    )
    assert timeline.column("SELECT size FROM gaps ORDER BY size") == [3, 4, 6, 12, None]


def test_zeek_rows_follow_the_latest_header_or_else_the_standard_columns(decoded):
    http = zeek(trans_depth=1, method="GET", host="a.example", uri="/a\\x09b\\xc3\\xa9")
    standard = f"{START}.000000\tC2\t{SANDBOX}\t1\t{OUTSIDE}\t22\ttcp\t-\t-\t7\t0\tS0\t-\t-\t0\tS"
    got = decoded(standard, *zeek_tsv("conn", zeek_conn()), *zeek_tsv("http", http), standard)
    assert [(e.bytes_out, e.path, e.verdict) for e in got.events] == [
        (7, None, "failed"),
        (1_000, None, "allowed"),
        (None, "/a\tbé", "allowed"),
    ]
    assert "16 columns, and #fields names 10" in got.rejects[0].reason


@pytest.mark.parametrize(
    ("logformat", "line"),
    [
        (
            'logformat mine %{%F %T}tg|%>a:%>p|%ul|%rm|%ru|%>st|%Ss|%>Hs "%{User-Agent}>h"',
            '2026-07-25 17:20:00|fd00::7:40000|s%201|PUT|http://a.example/x|77|TCP_MISS|200 "\\""',
        ),
        (
            "[%tl] %>a %un %ssl::>sni %st %<st %Ss/%03>Hs %6tr",
            "[25/Jul/2026:19:20:00 +0200] fd00::7 s%201 a.example 100 23 TCP_TUNNEL/200      0",
        ),
        (
            '{"t":%ts,"c":"%>a","u":"%un","url":"%ru","out":%>st,"r":"%Ss"}',
            f'{{"t":{START},"c":"fd00::7","u":"s 1","url":"a.example:443","out":77,"r":"TCP"}}',
        ),
    ],
)
def test_a_squid_logformat_of_ones_own(decoded, logformat, line):
    got = decoded(line, "nonsense", logformat=logformat)
    [event] = got.events
    assert (event.ts, event.src_ip, event.reported_host) == (START * 10**6, "fd00::7", "a.example")
    assert (event.bytes_out, event.labels) == (77, '{"proxy_user":"s 1"}')
    assert "does not fit the source's logformat" in got.rejects[0].reason


def test_a_client_cannot_forge_fields_through_its_headers(decoded):
    packet = "IN=a OUT=b SRC=10.0.0.1 DST=10.0.0.2 PROTO=TCP"
    combined = (
        f'{SANDBOX} - - [25/Jul/2026:17:20:00 +0000] "GET http://paste.example/ HTTP/1.1" 200 5 '
        f'"-" "x" TCP_DENIED:HIER_NONE {packet}" TCP_MISS:HIER_DIRECT'
    )
    forged = envoy(agent=f'x" "r" "git.example.org" "10.0.0.1:1" {packet} "')
    events = decoded(combined, forged).events
    assert [(e.reported_host, e.verdict) for e in events] == [("paste.example", "allowed")] * 2


@pytest.mark.parametrize(
    ("stamp", "settings", "seconds"),
    [
        ("Jul 25 17:20:00", {}, START),
        ("Jul 25 19:20:00", {"timezone": "Europe/Berlin"}, START),
        ("Dec 31 23:59:59", {}, 1_767_225_599),  # the year before the file's
        ("Feb 29 00:00:00", {}, 1_709_164_800),  # the last year that had one
        ("Jul 25 17:20:00", {"year": 2025}, START - 365 * 86_400),
    ],
)
def test_a_missing_year_and_zone(decoded, stamp, settings, seconds):
    [event] = decoded(netfilter().replace("Jul 25 17:20:00", stamp), **settings).events
    assert (event.ts, event.flags) == (seconds * 10**6, ["ts:assumed"])


def test_an_unknown_format_says_what_was_seen_and_what_is_known(decoded):
    line, record = (decoded(each).rejects[0].reason for each in ("GET / 200", {"who": 1}))
    assert "a line that starts 'GET / 200'" in line
    assert "a JSON object with the keys who" in record
    assert all("zeek, suricata, hubble" in reason for reason in (line, record))
    assert "this is not zeek" in decoded(squid(), format="zeek").rejects[0].reason


@pytest.mark.parametrize(
    ("file", "records"),
    [
        ("known_hosts.log", [{"ts": START, "host": SANDBOX}]),
        ("loaded_scripts.log", [{"name": "base/init-bare.zeek"}]),
        ("loaded_scripts.log", ["#path\tloaded_scripts", "#fields\tname", "  base/init-bare.zeek"]),
        ("x509.00:00:00-01:00:00.log", [{"ts": START, "fingerprint": "ab"}]),
        ("stderr.log", ["listening on br-sandbox"]),
    ],
)
def test_the_rest_of_zeeks_folder_raises_no_alarm(decoded, file, records):
    got = decoded(*records, file=file, format="zeek" if file == "stderr.log" else "auto")
    assert (got.rejects, got.skipped.total()) == ([], 1)


@pytest.mark.parametrize(
    ("record", "settings"),
    [
        ({"event": {"ts": START, "kind": "call"}}, {}),
        ({"type": "tool_call", "sessionId": "s", "time": START}, {}),
        (squid(), {"format": "envoy"}),
    ],
)
def test_what_only_resembles_a_format_is_not_quietly_skipped(decoded, record, settings):
    assert len(decoded(record, **settings).rejects) == 1
