"""What the sensor adds to the client's outbox, and what its command line accepts."""

import json
import shutil
import time
from contextlib import closing

import pytest

from runwatch.client import Settings
from runwatch.policy.model import SourceSettings
from runwatch.sensor.output import Output, SensorIdentity
from runwatch.sensor.state import State, load_state, locked_folder
from tests.client.endpoints import ACCEPTED, UNAVAILABLE, Endpoint
from tests.support.commands import runwatch_here
from tests.support.processes import TOKENS, eventually

WATCH = "--watch", "10.20.0.0/24"


@pytest.fixture
def endpoint():
    with closing(Endpoint()) as made:
        yield made


def connection(port):
    return {"type": "network", "ts": time.time(), "dest_ip": "203.0.113.9", "src_port": port}


def leave_a_released_spool(root, ports):
    """As the first release wrote it: a file of lines for each moment, beside its state."""
    (folder := root / "sensor-gateway").mkdir()
    for port in ports:
        event = {**connection(port), "sensor": "gateway", "id": f"0a1b-{port}", "sees": "addresses"}
        (folder / f"{1_790_000_000 * 10**9 + port}.jsonl").write_text(json.dumps(event) + "\n")
    (folder / "lock").touch()
    (folder / "memory.json").write_text('{"saved":1,"stopped_cleanly":true,"connections":{}}')
    return folder


def sign_off(root, *arguments):
    given = "--sign-off", "--name", "gateway", "--spool", root, *arguments
    return runwatch_here("sensor", *given, cwd=root)


def test_a_released_spool_is_sent_in_order_and_before_new_events(endpoint, tmp_path):
    folder = leave_a_released_spool(tmp_path, range(1, 9))
    settings = Settings(url=endpoint.url, exit_wait_s=60)
    output = Output(settings, SensorIdentity("gateway", ()), folder)
    output.send([connection(9)])
    output.outbox.start()
    output.outbox.close()
    # There is no heartbeat, since no health check has passed, and no sign-off.
    assert [(e["sensor"], e["sees"], e.get("src_port")) for e in endpoint.events] == [
        ("gateway", "addresses", port) for port in range(1, 10)
    ]
    assert list(folder.glob("*.jsonl")) == []


def test_new_events_do_not_wait_behind_a_large_spool(endpoint, tmp_path, monkeypatch):
    monkeypatch.setattr("runwatch.client.spool.IN_ORDER_BYTES", 500)
    folder = leave_a_released_spool(tmp_path, range(1, 9))
    output = Output(Settings(url=endpoint.url), SensorIdentity("gateway", ()), folder)
    output.send([connection(9)])
    output.outbox.flush()
    assert [event["src_port"] for event in endpoint.events] == [9, *range(1, 9)]


def test_a_sign_off_that_fails_is_not_kept_for_later(endpoint, tmp_path):
    folder = leave_a_released_spool(tmp_path, [1])
    endpoint.answer = lambda body: UNAVAILABLE if b'"last"' in body else ACCEPTED
    done = sign_off(tmp_path, "--url", endpoint.url)
    assert (done.returncode, "HTTP 503" in done.stderr) == (1, True)
    assert load_state(folder) == State(1, True, {})
    assert list(folder.glob("*.jsonl")) == []


def test_a_sign_off_over_kafka_sends_the_spool_and_retires_the_sensor(cluster, live, tmp_path):
    folder, topic = leave_a_released_spool(tmp_path, [1, 2]), cluster.new_topic()
    flags = "--kafka", cluster.address, "--topic", topic, "--kafka-option", "max_poll_records=5"
    done = sign_off(tmp_path, *flags)
    assert done.returncode == 0, done.stderr
    assert load_state(folder) == State(1, True, {}, signed_off=True)
    live.start(SourceSettings(name="k", kafka=cluster.address, topics=(topic,)))
    eventually(lambda: live.rows("SELECT sensor, signed_off FROM sensors") == [("gateway", True)])
    assert live.column("SELECT src_port FROM network_events ORDER BY seq") == [1, 2]


@pytest.mark.parametrize(
    ("arguments", "env", "error"),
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
def test_bad_usage_names_its_cause(tmp_path, arguments, env, error):
    done = runwatch_here("sensor", "--spool", tmp_path, *arguments, cwd=tmp_path, env=env)
    assert done.returncode == 2
    assert error in done.stderr
    assert "hush" not in done.stderr


def test_what_it_cannot_start_without_is_named(tmp_path, monkeypatch):
    def error(*arguments):
        done = runwatch_here("sensor", "--name", "a", *arguments, cwd=tmp_path)
        assert done.returncode == 1
        return done.stderr

    (tmp_path / "file").touch()
    assert "choose a folder with --spool" in error("--sign-off", "--spool", "file")
    with locked_folder(tmp_path, "a"):
        assert "a is running already" in error("--sign-off", "--spool", tmp_path)
    monkeypatch.setattr(shutil, "which", lambda *_, **__: None)
    assert "sudo apt-get install conntrack" in error(*WATCH, "--spool", tmp_path)
