"""The way to the monitor: HTTP, Kafka, the spool, and what the command line makes of them."""

import json
import shutil
import threading
import time
from contextlib import closing, suppress
from unittest import mock

import pytest

from runwatch.policy.model import SourceSettings
from runwatch.sensor import outbox as outbox_module
from runwatch.sensor.folder import Memory, own_folder, recall, remember
from runwatch.sensor.outbox import Outbox
from runwatch.sensor.spool import Spool
from runwatch.sensor.transports import AwayError, Http, Kafka
from tests.support.commands import runwatch_here
from tests.support.daemons import free_port
from tests.support.processes import INGEST, TOKENS, eventually
from tests.support.receivers import Webhook

WATCH = "--watch", "10.20.0.0/24"


@pytest.fixture(autouse=True)
def _impatient(monkeypatch):
    monkeypatch.setattr(outbox_module, "SPOOL_AFTER_S", 0.2)
    monkeypatch.setattr(outbox_module, "RETRY_S", 0.05)


def connections(first, count):
    common = {"type": "network", "ts": time.time(), "dest_ip": "203.0.113.9"}
    return [{**common, "src_port": port} for port in range(first, first + count)]


def tended(outbox, until):
    eventually(lambda: outbox.tend() or until())


def test_an_outage_and_a_restart_lose_only_what_is_owned_up_to(serve, tmp_path, caplog):
    (folder := tmp_path / "sensor-gateway").mkdir()
    port, limit = free_port(), 20_000
    url = f"http://127.0.0.1:{port}"
    spool = Spool(folder, limit)
    with closing(Outbox("gateway", Http(url, INGEST), spool, memory_bytes=30_000)) as outbox:
        outbox.beat({"type": "heartbeat", "ts": time.time()})
        outbox.put(connections(1, 400))
        tended(outbox, lambda: spool.size > limit - 200)
        assert sum(path.stat().st_size for path in folder.iterdir()) <= limit
    assert "Connection refused" in caplog.text
    # As if a first try had arrived and its answer had not; and as a crash cuts a file short.
    first = min(folder.iterdir())
    (folder / "9.jsonl").write_bytes(first.read_bytes() + b'{"type":"netw')

    server = serve(port=port)
    spool = Spool(folder, limit)
    with closing(Outbox("gateway", Http(url, "wrong"), spool)):
        eventually(lambda: "check RUNWATCH_INGEST_TOKEN" in caplog.text)
    with closing(Outbox("gateway", Http(url, INGEST), spool)) as outbox:
        outbox.put(connections(401, 1))
        tended(outbox, lambda: not spool.size)
    assert list(folder.iterdir()) == []
    ports = [port for (port,) in server.rows("SELECT src_port FROM network_events ORDER BY seq")]
    kept = len(ports) - 1
    assert kept > 100
    assert ports == [*range(1, kept + 1), 401]
    assert server.rows("SELECT sum(size) FROM gaps") == [(400 - kept,)]
    assert server.rows("FROM rejects") + server.rows("FROM heartbeat_events") == []

    off = "sensor", "--sign-off", "--name", "gateway", "--spool", tmp_path, "--url", url
    with own_folder(tmp_path, "gateway") as own:
        remember(own, Memory(1, True, {}))
    assert runwatch_here(*off, cwd=tmp_path).returncode == 0
    assert recall(own) == Memory(1, True, {}, signed_off=True)
    assert server.rows("SELECT sensor, signed_off FROM sensors") == [("gateway", True)]


def test_with_no_disk_events_wait_in_memory_until_kafka_is_back(relayed, live, tmp_path):
    topic = relayed.new_topic()
    source = SourceSettings(name="k", kafka=relayed.address, topics=(topic,))
    transport = Kafka(source, "gateway")
    relayed.down()
    briefly = mock.patch("runwatch.sensor.transports.TIMEOUT_S", 1)
    with briefly, pytest.raises(AwayError, match=relayed.address):
        transport.send(b"{}\n")
    with closing(Outbox("gateway", transport, Spool(tmp_path / "gone", 10**6), 15_000)) as outbox:
        outbox.put(connections(1, 300))
        waited = time.monotonic() + 0.3
        tended(outbox, lambda: time.monotonic() > waited)
        relayed.up()
        live.start(source)
        tended(outbox, lambda: live.rows("FROM gaps"))
    [(lost,)] = live.rows("SELECT size FROM gaps")
    assert 0 < lost < 300
    assert live.rows("SELECT count(*) FROM network") == [(300 - lost,)]


def is_taken(transport):
    with suppress(AwayError):
        transport.send(b"{}\n")
        return True
    return False


def test_a_send_that_is_given_up_leaves_no_thread(relayed, monkeypatch):
    monkeypatch.setattr("runwatch.sensor.transports.TIMEOUT_S", 2)
    topic = relayed.new_topic()
    source = SourceSettings(name="k", kafka=relayed.address, topics=(topic,))
    before, transport = set(threading.enumerate()), Kafka(source, "gateway")
    eventually(lambda: is_taken(transport))
    relayed.down()
    assert not is_taken(transport)
    eventually(lambda: set(threading.enumerate()) <= before)


@pytest.mark.parametrize(
    ("status", "cause"), [(200, "not runwatch"), (302, "redirects"), (503, "HTTP 503")]
)
def test_only_runwatchs_own_answer_is_a_receipt(status, cause):
    with closing(Webhook()) as other, closing(Http(other.url("", "http"), INGEST)) as transport:
        other.status = status
        with pytest.raises(AwayError, match=cause):
            transport.send(b"{}\n")
        assert [request.path for request in other.attempts] == ["/api/v1/events"]


def test_a_monitor_that_hangs_holds_nothing_back_from_the_spool(tmp_path):
    spool = Spool(tmp_path, 10**6)
    with closing(Webhook()) as hung:
        hung.hang()
        outbox = Outbox("gateway", Http(hung.url("", "http"), INGEST), spool)
        outbox.put(connections(1, 3))
        eventually(lambda: hung.attempts)
        tended(outbox, lambda: spool.size)
        spooled = spool.read(spool.oldest())
    outbox.close()
    assert spooled.startswith(hung.attempts[0].body)
    assert len({json.loads(line)["id"] for line in spooled.splitlines()}) == 3


@pytest.mark.parametrize(
    ("arguments", "env", "complaint"),
    [
        ((), {}, "--watch 10.20.0.0/24"),
        (("--watch", "br-sandbox"), {}, "'br-sandbox' is not a network"),
        ((*WATCH, "--name", "../up"), {}, "--name takes"),
        ((*WATCH, "--url", "127.0.0.1:9"), TOKENS, "must look like http://host:8501"),
        ((*WATCH, "--url", "http://127.0.0.1:9/?token=hush"), TOKENS, "with no token in it"),
        ((*WATCH, "--url", "http://127.0.0.1:9"), {}, "in RUNWATCH_INGEST_TOKEN"),
        ((*WATCH, "--url", "http://127.0.0.1:9"), {"RUNWATCH_KAFKA": "127.0.0.1:9"}, "not both"),
        ((*WATCH, "--topic", "t"), {}, "need --kafka"),
        ((*WATCH, "--kafka", "127.0.0.1:9"), {"RUNWATCH_KAFKA_OPTIONS": "[]"}, "a JSON object"),
        (
            (*WATCH, "--kafka", "127.0.0.1:9"),
            {"RUNWATCH_KAFKA_OPTIONS": '{"sasl_plain_pasword": "hush"}'},
            "did you mean sasl_plain_password?",
        ),
    ],
)
def test_bad_usage_names_its_cause(tmp_path, arguments, env, complaint):
    done = runwatch_here("sensor", "--spool", tmp_path, *arguments, cwd=tmp_path, env=env)
    assert done.returncode == 2
    assert complaint in done.stderr
    assert "hush" not in done.stderr


def test_what_it_cannot_start_without_is_named(tmp_path, monkeypatch):
    def complaint(*arguments):
        done = runwatch_here("sensor", "--name", "a", *arguments, cwd=tmp_path)
        assert done.returncode == 1
        return done.stderr

    (tmp_path / "file").touch()
    assert "choose a folder with --spool" in complaint("--sign-off", "--spool", "file")
    with own_folder(tmp_path, "a"):
        assert "a is running already" in complaint("--sign-off", "--spool", tmp_path)
    monkeypatch.setattr(shutil, "which", lambda *_, **__: None)
    assert "sudo apt-get install conntrack" in complaint(*WATCH, "--spool", tmp_path)
