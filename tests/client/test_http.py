import ssl
from contextlib import closing

import pytest
import trustme
from runwatch_client.transports import UnavailableError
from runwatch_client.transports.http import HttpTransport

from tests.client.endpoints import ACCEPTED, Endpoint, of_type, spooled
from tests.support.processes import eventually


@pytest.mark.parametrize(
    ("answer", "advice"),
    [
        ((429, {"Retry-After": "0"}, b""), "HTTP 429"),
        ((503, {"Retry-After": "soon"}, b""), "HTTP 503"),
        ((401, {}, b""), "check RUNWATCH_INGEST_TOKEN"),
        ((200, {}, b"<html>Please sign in</html>"), "is not runwatch"),
    ],
)
def test_what_is_refused_is_kept_and_sent_again(endpoint, connect, caplog, answer, advice):
    endpoint.answer = lambda body: answer if b"hello" in body else ACCEPTED
    client = connect(url=endpoint.url, token="secret")
    client.run("r").message("hello")
    eventually(lambda: advice in caplog.text)
    endpoint.answer = lambda body: ACCEPTED
    assert eventually(endpoint.texts) == ["hello"]
    assert client.counts.dropped == 0
    assert "secret" not in caplog.text


@pytest.mark.parametrize(("asked", "waited"), [("7", 7), ("86400", 60), ("-1", 0)])
def test_retry_after_is_heeded_within_reason(endpoint, asked, waited):
    endpoint.answer = lambda body: (429, {"Retry-After": asked}, b"")
    with pytest.raises(UnavailableError) as raised:
        HttpTransport(endpoint.url, None).send([b"{}\n"])
    assert raised.value.retry_after_s == waited


def test_a_body_that_is_too_large_is_split_then_cut_then_dropped(endpoint, connect):
    def answer(body):
        return (413, {}, b"") if len(body) > 40_000 or b"never" in body else ACCEPTED

    endpoint.answer = answer
    client = connect(url=endpoint.url)
    run, small = client.run("r"), [f"{index}" * 10_000 for index in range(9)]
    for text in (*small, "start" + "x" * 300_000 + "end", "never"):
        run.message(text)
    client.close()
    *whole, cut = endpoint.texts()
    assert whole == small
    assert (cut[:5], "[middle cut]" in cut, cut[-3:]) == ("start", True, "end")
    assert [(gap["lost"], gap["cause"]) for gap in of_type("gap", endpoint.events)] == [
        (1, "they were refused as too large")
    ]


@pytest.mark.parametrize("status", [302, 307])
def test_the_token_follows_no_redirect_and_no_proxy(
    endpoint, connect, monkeypatch, tmp_path, status
):
    with closing(Endpoint()) as elsewhere:
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("http_proxy", elsewhere.url)
        endpoint.answer = lambda body: (status, {"Location": elsewhere.url}, b"")
        with connect(url=endpoint.url + "/", token="secret") as client:
            client.run("r")
    path, headers = endpoint.requests[0]
    assert (path, headers["Authorization"]) == ("/api/v1/events", "Bearer secret")
    assert elsewhere.requests == []
    assert of_type("run", spooled(tmp_path / "spool"))


@pytest.mark.parametrize(
    ("url", "token"),
    [
        ("127.0.0.1:{port}", "t"),
        ("http://me:secret@127.0.0.1:{port}", "t"),
        ("http://127.0.0.1:{port}/?token=secret", "t"),
        ("http://127.0.0.1:{port}", "secret\nmore"),
    ],
)
def test_a_bad_setting_is_named_and_its_secret_is_not(endpoint, connect, caplog, url, token):
    with connect(url=url.format(port=endpoint.url.rpartition(":")[2]), token=token) as client:
        client.run("r")
    assert endpoint.requests == []
    assert "cannot send (RUNWATCH_" in caplog.text
    assert "secret" not in caplog.text


def test_https_needs_a_trusted_certificate(connect, monkeypatch, tmp_path, caplog):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with closing(Endpoint(tls)) as secure:
        with connect(url=secure.url) as client:
            client.run("r").message("hello")
        assert secure.requests == []
        assert "CERTIFICATE_VERIFY_FAILED" in caplog.text
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
        connect(url=secure.url).close()
        assert secure.texts() == ["hello"]


def test_heartbeats_come_while_idle_and_only_the_latest_is_last(endpoint, connect):
    with connect(url=endpoint.url, heartbeat_s=0.05):
        eventually(lambda: len(endpoint.events) >= 3)
    beats = sorted(endpoint.events, key=lambda beat: beat["ts"])
    assert [beat.get("last") for beat in beats] == [None] * (len(beats) - 1) + [True]
    assert len({(beat["sensor"], beat["interval_s"]) for beat in beats}) == 1
