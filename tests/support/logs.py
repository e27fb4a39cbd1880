"""Synthetic records in other tools' formats. `at` is seconds after START."""

import json
from datetime import UTC, datetime

from tests.support.events import SANDBOX, START

OUTSIDE = "203.0.113.9"


def iso(at=0):
    return datetime.fromtimestamp(START + at, UTC).isoformat().replace("+00:00", "Z")


def as_line(record):
    return record if isinstance(record, str) else json.dumps(record)


def zeek(at=0, uid="C1", src=SANDBOX, port=40_000, dest=OUTSIDE, dest_port=443, **columns):
    ends = {"id.orig_h": src, "id.orig_p": port, "id.resp_h": dest, "id.resp_p": dest_port}
    return {"ts": START + at, "uid": uid, **ends, **columns}


def zeek_conn(at=0, sent=1_000, state="SF", **more):
    usual = {"proto": "tcp", "duration": 1.5, "orig_bytes": sent, "resp_bytes": 70_000}
    return zeek(at, **{**usual, "conn_state": state, **more})


def zeek_dns(at, name, *answers, **more):
    usual = {"uid": "D1", "dest": "10.0.0.53", "dest_port": 53, "proto": "udp", "trans_id": 7}
    said = {"query": name, "rcode_name": "NOERROR" if answers else "NXDOMAIN"}
    return zeek(at, **{**usual, **said, **({"answers": answers} if answers else {}), **more})


def zeek_tsv(log, *rows):
    columns = list(dict.fromkeys(key for row in rows for key in row))
    cells = ({**row, "ts": f"{row['ts']:.6f}"} for row in rows)
    return [
        "#separator \\x09",
        f"#path\t{log}",
        "\t".join(["#fields", *columns]),
        *("\t".join(str(row.get(column, "-")) for column in columns) for row in cells),
    ]


def eve(kind, at=0, *, reverse=False, dest=OUTSIDE, dest_port=443, **more):
    client, server = ("dest", "src") if reverse else ("src", "dest")
    ends = {f"{client}_ip": SANDBOX, f"{client}_port": 40_000}
    ends |= {f"{server}_ip": dest, f"{server}_port": dest_port}
    stamp = iso(at).replace("Z", ".000000+0000")
    return {"timestamp": stamp, "flow_id": 77, "event_type": kind, "proto": "TCP", **ends, **more}


def hubble(at=0, flags="SYN", *, reply=False, pod="sb-1", namespace="evals", src=SANDBOX,
           port=40_000, dest=OUTSIDE, dest_port=443, **more):  # fmt: skip
    client, server = ("destination", "source") if reply else ("source", "destination")
    ports = {f"{client}_port": port, f"{server}_port": dest_port}
    l4 = (
        {"TCP": {**ports, "flags": dict.fromkeys(flags.split(), True)}} if flags else {"UDP": ports}
    )
    flow = {
        "time": iso(at),
        "verdict": "FORWARDED",
        "IP": {client: src, server: dest},
        "l4": l4,
        client: {"namespace": namespace, "pod_name": pod, "labels": ["k8s:app=sandbox"]},
        server: {"labels": ["reserved:world"]},
        "traffic_direction": "EGRESS",
        "is_reply": reply,
        **more,
    }
    return {"flow": {k: v for k, v in flow.items() if v is not None}, "node_name": "node-1"}


def hubble_lookup(at, name, *ips, **more):
    """The packet to the resolver, the question and the answer."""
    usual = {"dest": "10.0.0.53", "dest_port": 53, **more}
    dns = {"query": f"{name}.", "qtypes": ["A"]}
    answer = {**dns, **({"ips": ips} if ips else {"rcode": 3})}
    return [
        hubble(at, "", **usual),
        hubble(at, "", l7={"type": "REQUEST", "dns": dns}, **usual),
        hubble(at, "", reply=True, l7={"type": "RESPONSE", "dns": answer}, **usual),
    ]


def squid(at=0, result="TCP_TUNNEL/200", request="CONNECT paste.example:443", user="-",
          route=f"HIER_DIRECT/{OUTSIDE}", tail="-"):  # fmt: skip
    return f"{START + at}.000    500 {SANDBOX} {result} 189 {request} {user} {route} {tail}"


def envoy(status="200 -", sizes="1000 70000", agent="curl/8", upstream=f"{OUTSIDE}:443"):
    return (
        f'[{iso()}] "POST /up HTTP/1.1" {status} {sizes} 20 18 "{SANDBOX}" "{agent}" "r-1" '
        f'"paste.example" "{upstream}"'
    )


def vpc(at=0, sent=1_000, action="ACCEPT", eni="eni-1", *, reply=False):
    ends = f"{OUTSIDE} {SANDBOX} 443 40000" if reply else f"{SANDBOX} {OUTSIDE} 40000 443"
    return f"2 111122223333 {eni} {ends} 6 9 {sent} {START + at} {START + at + 60} {action} OK"


def netfilter(prefix="sandbox ACCEPT ", packet=f"SRC={SANDBOX} DST={OUTSIDE} LEN=60 PROTO=TCP",
              rest="SPT=40000 DPT=443 WINDOW=64240 SYN URGP=0"):  # fmt: skip
    return f"Jul 25 17:20:00 gw kernel: [12.5] {prefix}IN=br0 OUT=eth0 {packet} {rest}"


def coredns(name="paste.example", code="NOERROR"):
    return f'[INFO] {SANDBOX}:5300 - 17 "A IN {name}. udp 40 false 512" {code} qr,rd,ra 60 0.01s'


def dnsmasq(*messages):
    return [f"Jul 25 17:20:00 dnsmasq[9]: {message}" for message in messages]


def claude(role, *blocks, at=0, **more):
    message = {"role": role, "content": list(blocks)}
    about = {"sessionId": "sess-1", "uuid": f"u-{role}-{at}", "timestamp": iso(at)}
    return {"type": role, "message": message, **about, **more}


def codex(kind, at=0, line="response_item", **payload):
    return {"timestamp": iso(at), "type": line, "payload": {"type": kind, **payload}}


def span(tool="bash", arguments='{"command": "ls"}', span_id="00f067aa0ba902b7", **more):
    said = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": tool}
    said["gen_ai.tool.call.arguments"] = arguments
    return {
        "traceId": "4bf92f3577b34da6a3ce929d0e0e4736",
        "spanId": span_id,
        "startTimeUnixNano": f"{START}000000000",
        "endTimeUnixNano": f"{START + 2}000000000",
        "attributes": [{"key": key, "value": {"stringValue": v}} for key, v in said.items()],
        **more,
    }


def traces(*spans):
    return {"resourceSpans": [{"scopeSpans": [{"spans": list(spans)}]}]}


# In each network format, the records of one visit from SANDBOX to paste.example or its address.
VISITS = {
    "zeek": [zeek(server_name="paste.example"), zeek_conn()],
    "zeek tsv": zeek_tsv("conn", zeek_conn()),
    "zeek kafka": [{"conn": zeek_conn()}],
    "suricata": [eve("flow", flow={"pkts_toclient": 4, "bytes_toserver": 1_000})],
    "hubble": [hubble(), hubble(1, "SYN ACK", reply=True), hubble(1, "ACK")],
    "squid": [squid()],
    "envoy": [envoy()],
    "coredns": [coredns()],
    "dnsmasq": dnsmasq(
        f"query[A] paste.example from {SANDBOX}", f"reply paste.example is {OUTSIDE}"
    ),
    "vpcflow": ["srcaddr dstaddr start action", f"{SANDBOX} {OUTSIDE} {START} ACCEPT"],
    "netfilter": [netfilter()],
    "csv": ["type,ts,src_ip,host", f"network,{START},{SANDBOX},paste.example"],
}
