import stat
import threading
from unittest import mock

import pytest
from runwatch_client import Settings
from runwatch_client.spool import spool_of

from tests.client.endpoints import ACCEPTED, UNAVAILABLE, of_type, spooled
from tests.support.processes import INGEST, eventually


def send_messages(client, texts):
    for text in texts:
        client.send({"type": "message", "run": "r", "text": text})


def test_an_outage_is_bridged_by_private_files(endpoint, connect, tmp_path):
    endpoint.answer = lambda body: UNAVAILABLE
    client, texts = connect(url=endpoint.url, memory_mb=1), [f"{n:03}" * 500 for n in range(400)]
    send_messages(client, texts)
    eventually(lambda: client.counts.spooled)
    [folder] = (tmp_path / "spool").iterdir()
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    endpoint.answer = lambda body: ACCEPTED
    eventually(lambda: endpoint.texts() == texts)
    client.close()
    assert list(folder.iterdir()) == []
    assert client.counts.dropped == 0


def test_leftovers_go_only_to_their_own_destination(endpoint, connect, tmp_path):
    endpoint.answer = lambda body: UNAVAILABLE
    for url, text in ((endpoint.url, "a"), (endpoint.url, "b"), (endpoint.url + "/other", "c")):
        with connect(url=url) as client:
            send_messages(client, [text])
    assert {stat.S_IMODE(path.stat().st_mode) for path in tmp_path.glob("spool/*/*")} == {0o600}
    endpoint.answer = lambda body: ACCEPTED
    for client in [connect(url=endpoint.url), connect(url=endpoint.url)]:
        client.close()
    assert endpoint.texts() == ["a", "b"]
    assert [event["text"] for event in of_type("message", spooled(tmp_path / "spool"))] == ["c"]


@pytest.mark.long
def test_past_the_bounds_every_event_is_kept_or_reported_lost(serve, connect, tmp_path, caplog):
    server = serve()
    client = connect(url=server.url, token="mistyped", memory_mb=0.05, spool_mb=0.1)

    def overflow():
        send_messages(client, ["x" * 1_000] * 100)
        batch_sizes.append(100)
        assert client.counts.waiting <= 52
        return of_type("gap", spooled(tmp_path / "spool"))

    batch_sizes = []
    eventually(overflow)
    client.close()
    assert sum(path.stat().st_size for path in tmp_path.glob("spool/*/*")) < 0.1 * 2**20 + 2_000
    dropped, gaps = client.counts.dropped, of_type("gap", spooled(tmp_path / "spool"))
    assert sum(gap["lost"] for gap in gaps) == dropped > 0
    assert f"{dropped} event(s) dropped so far" in caplog.text

    connect(url=server.url, token=INGEST).close()
    assert server.rows("SELECT count(*) FROM messages") == [(sum(batch_sizes) - dropped,)]
    assert server.rows("SELECT reason FROM rejects") == []
    [(title,)] = eventually(lambda: server.rows("SELECT title FROM alerts WHERE rule = 'blind'"))
    assert f"{dropped:,}" in title


def test_memory_bridges_an_outage_where_the_disk_cannot(endpoint, connect, tmp_path, caplog):
    (tmp_path / "file").touch()
    endpoint.answer = lambda body: UNAVAILABLE
    client = connect(url=endpoint.url, spool=tmp_path / "file", memory_mb=0.05)
    send_messages(client, [f"{n:03}" * 300 for n in range(100)])
    eventually(lambda: "cannot spool" in caplog.text)
    endpoint.answer = lambda body: ACCEPTED
    client.close()
    lost = sum(gap["lost"] for gap in of_type("gap", endpoint.events))
    assert 0 < lost == client.counts.dropped == 100 - len(endpoint.texts()) < 100


def test_a_long_outage_makes_few_files(tmp_path):
    spool = spool_of(Settings(url="http://monitor.example", spool=tmp_path))
    for number in range(200):
        spool.write([b'{"n": %d, "text": "%s"}\n' % (number, b"x" * 2_000)])
    assert len(list(spool.folder.iterdir())) == 2
    assert [event["n"] for event in spooled(tmp_path)] == list(range(200))


def test_what_a_live_client_is_sending_is_on_disk_but_left_to_it(endpoint, connect, tmp_path):
    answered = threading.Event()
    endpoint.answer = lambda body: answered.wait(60) and ACCEPTED
    with mock.patch("runwatch_client.spooler.SPOOL_AFTER_S", 60):
        client = connect(url=endpoint.url)
        send_messages(client, ["a"])
        assert [event["text"] for event in spooled(tmp_path / "spool")] == ["a"]
        assert spool_of(Settings(url=endpoint.url, spool=tmp_path / "spool")).next_file() is None
        answered.set()
        eventually(lambda: not list(tmp_path.glob("spool/*/*")))
    assert (endpoint.texts(), client.counts.spooled) == (["a"], 0)
