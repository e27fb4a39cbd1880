"""The races between events and listings, which a real kernel will not stage on request."""

import pytest

from runwatch.sensor.connections import Connections
from runwatch.sensor.entries import read_entry

START = 1_785_000_000


def line(change=None, at=0, state="ESTABLISHED", packets=None, unreplied=False, more=""):
    """As conntrack 1.4.7 prints it. Each packet carries 1,000 bytes."""
    head = f"[{START + at:.6f}]\t [{change}] " if change else ""
    out, back = (
        f" packets={packets} bytes={8 + packets * size}" if packets else "" for size in (1052, 52)
    )
    return (
        f"{head}ipv4     2 tcp      6 120 {state} src=10.20.0.14 dst=203.0.113.9 sport=55946 "
        f"dport=80{out}{' [UNREPLIED]' * unreplied} src=203.0.113.9 dst=203.0.113.1 sport=80 "
        f"dport=55946{back}{' [ASSURED]' * (state == 'ESTABLISHED')} {more} id=520261563"
    )


class Kernel:
    def __init__(self, earlier=None):
        self.connections, self.events = Connections(earlier), []

    def event(self, change, at, **more):
        self._hear(line(change, at, **more), at)

    def opens(self, at):
        self.event("NEW", at, state="SYN_SENT", unreplied=True)
        self.event("UPDATE", at, state="SYN_RECV")

    def lists(self, at, *rows, meanwhile=lambda: None):
        self.connections.begin_listing(START + at)
        meanwhile()
        for row in rows:
            self._hear(line(**row), at)
        self.connections.end_listing()

    def flows(self, at=1_000):
        """Each flow's reports so far."""
        self.events += self.connections.events(START + at)
        flows = {}
        for event in self.events:
            flows.setdefault(event["flow"], []).append((event["verdict"], event["bytes_out"]))
        return list(flows.values())

    def _hear(self, text, at):
        self.connections.update(read_entry(text, lambda _: True), START + at)


OPENED = ("allowed", None)


def test_an_answered_connection_is_reported_just_after_its_lookup_could_be():
    (kernel := Kernel()).opens(0)
    assert kernel.flows(0.2) == []
    assert kernel.flows(0.6) == [[OPENED]]


def test_a_syn_is_an_attempt_only_after_a_wait_and_may_yet_be_answered():
    (kernel := Kernel()).event("NEW", 0, state="SYN_SENT", unreplied=True)
    assert kernel.flows(1.5) == []
    assert kernel.flows(2.5) == [[("failed", None)]]
    kernel.lists(3, {"state": "SYN_SENT", "unreplied": True, "packets": 3})
    kernel.event("UPDATE", 4, state="SYN_RECV")
    assert kernel.flows(4) == [[("failed", None), ("allowed", 3_000)]]


def test_a_reset_is_no_answer_even_once_the_kernel_calls_it_a_reply():
    (kernel := Kernel()).lists(0, {"state": "CLOSE", "packets": 1})
    assert kernel.flows() == [[("failed", None)]]


def test_an_idle_connection_is_not_repeated():
    (kernel := Kernel()).opens(0)
    for at in (2, 4, 6):
        kernel.lists(at, {"packets": 5})
    kernel.event("DESTROY", 7, packets=5)
    assert kernel.flows() == [[OPENED, ("allowed", 5_000)]]


@pytest.mark.parametrize("missed", ["nothing", "the end", "the end and the start"])
def test_the_same_id_and_sockets_again_are_another_connection(missed):
    (kernel := Kernel()).opens(0)
    kernel.lists(2, {"packets": 9})
    if missed == "nothing":
        kernel.event("DESTROY", 3, packets=9)
    if missed != "the end and the start":
        kernel.opens(3)
    kernel.lists(4, {"packets": 2})
    assert [flow[-1] for flow in kernel.flows()] == [("allowed", 9_000), ("allowed", 2_000)]


def test_a_listing_that_overtakes_the_start_or_trails_the_end_adds_no_connection():
    (kernel := Kernel()).lists(0, {"packets": 1})
    kernel.opens(0.1)
    kernel.lists(2, {"packets": 3}, meanwhile=lambda: kernel.event("DESTROY", 2.1, packets=4))
    assert kernel.flows() == [[("allowed", 1_000), ("allowed", 4_000)]]


def test_a_connection_is_forgotten_only_when_two_listings_lack_it():
    (kernel := Kernel()).lists(0, {"packets": 1})
    kernel.lists(2)
    kernel.lists(4, {"packets": 2})
    assert len(kernel.flows()) == 1
    kernel.lists(6)
    kernel.lists(8)
    assert kernel.connections.saved_flows() == {}


def test_one_found_open_is_dated_by_the_kernel_and_outlives_a_restart():
    (first := Kernel()).lists(100, {"packets": 5, "more": "delta-time=90"})
    first.flows()
    assert (first.events[0]["ts"], first.events[0]["end_ts"]) == (START + 10, START + 100)
    for packets, is_same in ((6, True), (4, False)):
        (second := Kernel(first.connections.saved_flows())).lists(200, {"packets": packets})
        second.flows()
        assert (second.events[0]["flow"] == first.events[0]["flow"]) == is_same


def test_a_protocol_with_no_name_and_an_end_by_command_are_read():
    entry = read_entry(
        "[1785000000.5]\t[DESTROY] ipv4     2 unknown  50 src=10.20.0.14 dst=203.0.113.9 packets=2 "
        "bytes=240 src=203.0.113.9 dst=203.0.113.1 packets=1 bytes=120 id=7 [USERSPACE] portid=9",
        lambda _: True,
    )
    assert (entry.proto, entry.dest_port, entry.answered) == ("50", None, True)
    assert (entry.key.split()[0], entry.payloads()) == ("7", (200, 100))


@pytest.mark.parametrize("text", ["", "<flow>", line().replace(" id=520261563", "")])
def test_what_is_no_entry_is_an_error(text):
    with pytest.raises(ValueError):
        read_entry(text, lambda _: True)


@pytest.mark.parametrize(
    ("client", "mark", "is_read"),
    [("203.0.113.7", "", True), ("203.0.113.7", " [UNREPLIED]", False), ("10.1.0.1", "", False)],
)
def test_a_connection_to_a_sandbox_is_read_if_it_answers_a_public_address(client, mark, is_read):
    text = (
        f"ipv4 2 udp 17 29 src={client} dst=192.0.2.1 sport=40000 dport=80{mark} "
        f"src=10.20.0.14 dst={client} sport=8080 dport=40000 id=7"
    )
    assert bool(read_entry(text, lambda address: address == "10.20.0.14")) == is_read
