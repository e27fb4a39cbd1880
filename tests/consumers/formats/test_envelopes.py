import json

import pytest
from msgspec.structs import asdict

from tests.support.events import START
from tests.support.logs import VISITS, as_line, coredns, iso, squid, zeek, zeek_conn, zeek_tsv


def cri(line, piece="F"):
    return f"{iso()} stdout {piece} {line}"


def vector(line, file="/var/log/a.log"):
    return {"message": line, "file": file, "host": "gw", "source_type": "file", "timestamp": iso()}


def rsyslog(line):
    return f"{iso()} gw zeek[1]: " + line.replace("\t", "#011")


ENVELOPES = {
    "vector": vector,
    "fluent bit": lambda line: {"date": START + 0.0, "log": line},
    "fluent bit file": lambda line: f"tail.0: [{START}.000000000, {json.dumps({'log': line})}]",
    "filebeat": lambda line: {
        "@timestamp": iso(), "message": line, "log": {"offset": 0, "file": {"path": "/a.log"}},
        "input": {"type": "filestream"}, "host": {"name": "gw"}, "agent": {"type": "filebeat"},
    },
    "docker": lambda line: {"log": f"{line}\n", "stream": "stdout", "time": iso()},
    "cri": cri,
    "vector round cri": lambda line: vector(cri(line)),
    "journald": lambda line: {"MESSAGE": line, "__REALTIME_TIMESTAMP": f"{START}000000"},
    "rfc 5424": lambda line: f"<14>1 {iso()} gw sensor 12 - - {line}",
    "cloudwatch": lambda line: {"logEvents": [{"timestamp": START * 1000, "message": line}]},
    "kubectl": lambda line: f"[pod/a/b] {iso()} {line}",
    "fluentd": lambda line: f"{iso()}\tlogs.a\t{json.dumps({'message': line})}",
    "rsyslog": rsyslog,
    "compose": lambda line: f"gateway-1  | {iso()} {line}",
}  # fmt: skip


def essence(batch):
    incidental = ("key", "received", "vantage", "flow", "ts")
    return [{k: v for k, v in asdict(e).items() if k not in incidental} for e in batch.events]


@pytest.mark.parametrize("envelope", ENVELOPES)
def test_every_format_reads_the_same_within_it(decoded, envelope):
    for name, records in VISITS.items():
        wrapped = decoded(*(ENVELOPES[envelope](as_line(record)) for record in records))
        assert essence(wrapped) == essence(decoded(*records)) != [], name
        assert (wrapped.events[0].ts // 10**6, wrapped.rejects) in ((START, []), (START - 1, []))


def test_a_shipper_may_have_parsed_the_json(decoded):
    row = zeek_conn()
    nested = {k: v for k, v in row.items() if not k.startswith("id.")}
    nested["id"] = {k[3:]: v for k, v in row.items() if k.startswith("id.")}
    parsed = [{"date": 1, **row}, {"json": nested}, {"log": "…", "log_processed": row}]
    assert essence(decoded(*parsed)) == essence(decoded(row)) * 3


def test_a_split_line_is_joined(decoded):
    line = squid(request=f"GET http://paste.example/{'a' * 20_000}")
    docker = [{"log": part, "stream": "stdout"} for part in (line[:16_384], line[16_384:] + "\n")]
    got = decoded(cri(line[:50], "P"), cri("noise").replace("out", "err"), cri(line[50:]), *docker)
    assert [event.dest_ip for event in got.events] == ["203.0.113.9"] * 2


def test_an_envelope_may_hold_several_records(decoded):
    lines = "\n".join([squid(), "broken", json.dumps(zeek_conn(), indent=1), squid()])
    got = decoded(vector(lines), {"MESSAGE": list(squid().encode())})
    assert [event.format for event in got.events] == ["squid", "zeek", "squid", "squid"]
    assert len({event.key for event in got.events}) == 4
    assert [reject.raw for reject in got.rejects] == ["broken"]


def test_each_shipped_file_keeps_its_own_header(decoded):
    conn = [vector(line, "conn.log") for line in zeek_tsv("conn", zeek_conn())]
    ssl = [vector(line, "ssl.log") for line in zeek_tsv("ssl", zeek(server_name="a.example"))]
    got = decoded(*(line for pair in zip(conn, ssl, strict=True) for line in pair))
    assert [(e.bytes_out, e.reported_host) for e in got.events] == [
        (1_000, None),
        (None, "a.example"),
    ]


def test_a_line_with_no_time_takes_its_envelopes_or_else_its_files(decoded):
    got = decoded(cri(coredns()), coredns())
    assert [event.ts // 10**6 for event in got.events] == [START, START + 60]


def test_other_programs_lines_are_skipped_but_a_sensors_are_not(decoded):
    got = decoded(*(f"Jul 25 17:20:00 gw {name}[1]: what now" for name in ("sshd", "squid")))
    assert (got.skipped.total(), len(got.rejects)) == (1, 1)


def test_a_line_that_is_shipped_again_is_known_by_its_offset(timeline):
    first, equal = (vector(squid()) | {"offset": offset} for offset in (0, 120))
    assert timeline.send(first, equal).accepted == 2
    after_rotation = vector(squid(9)) | {"offset": 0}
    again = timeline.send(first | {"timestamp": iso(30)}, equal, after_rotation)
    assert (again.accepted, again.duplicate) == (1, 2)
