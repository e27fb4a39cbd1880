"""Suricata's EVE JSON."""

from collections.abc import Callable, Iterator

from runwatch.consumers.formats.base import (
    Answer,
    Context,
    Fields,
    Format,
    Outcome,
    Skipped,
    category,
)
from runwatch.consumers.formats.sockets import HANDSHAKE_BYTES, lookup_verdict, number
from runwatch.events.limits import LIST_ITEMS

_DNS_PORTS = (53, 5353)
_SYN, _RESET, _PUSH, _ACK = 0x02, 0x04, 0x08, 0x10


def _read_object(record: Fields, context: Context) -> Answer:
    kind = record.get("event_type")
    if type(kind) is not str or "timestamp" not in record:
        return None
    if kind not in record and "flow_id" not in record and "dest_ip" not in record:
        return None
    if kind == "stats":
        return (_stats(record, context),)
    if kind == "dns":
        return _dns(record, context)
    if kind not in _KINDS:
        return (Skipped(f"a Suricata {category(kind)} event"),)
    return (_KINDS[kind](record, record.get(kind) or {}),)


def _connection(record: Fields, *, reverse: bool = False) -> Fields:
    client, server = ("dest", "src") if reverse else ("src", "dest")
    flow = record.get("flow_id")
    return {
        "type": "network",
        "ts": record["timestamp"],
        "src_ip": record.get(f"{client}_ip"),
        "src_port": record.get(f"{client}_port"),
        "dest_ip": record[f"{server}_ip"],
        "dest_port": record.get(f"{server}_port"),
        "proto": record.get("proto"),
        "flow": flow and str(flow),
    }


def _flow_verdict(record: Fields, flow: Fields) -> str:
    tcp, answers = record.get("tcp", {}), number(flow.get("pkts_toclient"))
    sent, came = (int(str(tcp.get(f"tcp_flags_{way}", "0")), 16) for way in ("ts", "tc"))
    if flow.get("action") == "drop":
        midway = answers and (number(flow.get("bytes_toserver")) or 0) > HANDSHAKE_BYTES
        return "allowed" if midway else "denied"
    if answers == 0:
        # TCP data follows a handshake, so the sensor may be seeing one direction only.
        return "unknown" if sent & _ACK and sent & _PUSH else "failed"
    # What came back was a reset, or an ICMP error.
    refused = not came & _SYN and (came & _RESET or sent == _SYN) and not record.get("app_proto")
    return "failed" if refused else "allowed"


def _flow(record: Fields, flow: Fields) -> Outcome:
    return _connection(record) | {
        "ts": flow.get("start", record["timestamp"]),
        "end_ts": flow.get("end"),
        "bytes_out": flow.get("bytes_toserver"),
        "bytes_in": flow.get("bytes_toclient"),
        "verdict": _flow_verdict(record, flow),
    }


def _http(record: Fields, http: Fields) -> Outcome:
    request = {"kind": "http", "method": http.get("http_method"), "path": http.get("url")}
    return _connection(record) | request | _claim(http.get("hostname"))


def _handshake(record: Fields, handshake: Fields) -> Outcome:
    reverse = record.get("direction") == "to_client"
    if record["event_type"] == "quic" and "sni" not in handshake:
        return Skipped("a QUIC packet with no server name")
    return _connection(record, reverse=reverse) | _claim(handshake.get("sni"))


def _alert(record: Fields, alert: Fields) -> Outcome:
    final = record.get("verdict", {}).get("action")
    if final not in ("drop", "reject") and (final or alert.get("action") != "blocked"):
        return Skipped("a Suricata alert that blocked nothing")
    return _drop(record, alert)


def _drop(record: Fields, _details: Fields) -> Outcome:
    name = record.get("tls", {}).get("sni") or record.get("http", {}).get("hostname")
    reverse = record.get("direction") == "to_client"
    return _connection(record, reverse=reverse) | _claim(name) | {"verdict": "denied"}


def _claim(name: str | None) -> Fields:
    return {"host": name, "host_source": "claimed"} if name else {}


def _dns(record: Fields, context: Context) -> Iterator[Outcome]:
    dns = record["dns"]
    is_answer = dns.get("type") in ("answer", "response")
    # Versions differ on which end is an answer's source, so the ports decide where they can.
    from_server, to_server = (record.get(f"{end}_port") in _DNS_PORTS for end in ("src", "dest"))
    reverse = is_answer and (from_server if from_server != to_server else dns["type"] == "response")
    flow = f"{record.get('flow_id')} {dns.get('id')}"
    lookup = _connection(record, reverse=reverse) | {"kind": "dns", "flow": flow}
    names = [query.get("rrname") for query in dns.get("queries", [dns])]
    if is_answer:
        answers = [answer["rdata"] for answer in dns.get("answers", [dns]) if "rdata" in answer]
        for kind in ("CNAME", "A", "AAAA") if not answers else ():
            answers += dns.get("grouped", {}).get(kind, [])
        if "version" not in dns and "queries" not in dns:
            names, answers = _first_version(context, flow, names, answers)
        lookup |= {"answers": answers or None, "verdict": lookup_verdict(dns.get("rcode", 0))}
    elif "queries" not in dns:
        context.remember("lookups", flow, [str(names[0] or "")[:512], []])
    if not any(names):
        yield Skipped("a DNS message with no question")
    yield from (lookup | {"host": name} for name in names if name)


def _first_version(
    context: Context, flow: str, names: list[str], answers: list[str]
) -> tuple[list[str], list[str]]:
    """It logs each answer record alone, under what may be a CNAME's target."""
    asked = context.recall("lookups", flow)
    if asked is None:
        return names, answers
    asked[1] = [*asked[1], *(str(answer)[:256] for answer in answers)][-LIST_ITEMS // 16 :]
    return [asked[0]], asked[1]


def _stats(record: Fields, context: Context) -> Outcome:
    """The counter runs from Suricata's start."""
    dropped = number(record["stats"].get("capture", {}).get("kernel_drops")) or 0
    before, context.memory["kernel_drops"] = context.memory.get("kernel_drops", 0), dropped
    lost = dropped - before if dropped >= before else dropped
    if not lost:
        return Skipped("Suricata's statistics, with no loss")
    return {
        "type": "gap",
        "ts": record["timestamp"],
        "lost": lost,
        "unit": "packets",
        "cause": "the kernel dropped packets before Suricata saw them",
    }


_KINDS: dict[str, Callable[[Fields, Fields], Outcome]] = {
    "flow": _flow,
    "http": _http,
    "tls": _handshake,
    "quic": _handshake,
    "alert": _alert,
    "drop": _drop,
}

FORMAT = Format(
    "suricata",
    "Suricata",
    _read_object,
    overlaps=True,
    cannot_see="Suricata counts a flow's bytes when it ends, so an upload under way is unseen.",
)
