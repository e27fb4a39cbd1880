from pathlib import Path

import pytest

from runwatch.policy.loader import PolicyError, parse_policy
from tests.support.browser import expect, now
from tests.support.events import RUN, action, connection
from tests.support.processes import INGEST, OPERATOR, loopback_session

USER = "zoë@example.org"


def from_proxy(server, user=USER):
    return {"X-Runwatch-Proxy-Secret": server.proxy_secret, "X-Forwarded-User": user.encode()}


def breach(server, host):
    server.post(*now(action(), connection(host=host, run=RUN, agent="s-1")))
    [(alert,)] = server.rows(
        f"SELECT id FROM alerts WHERE rule = 'boundary-breach' AND destination = '{host}'"
    )
    return alert


@pytest.mark.slow
def test_the_proxys_user_signs_every_deed_whatever_name_is_typed(guarded):
    def post(path, **body):
        answer = loopback_session().post(
            f"{guarded.url}/api/v1/{path}",
            json={"by": "mallory", **body},
            headers=from_proxy(guarded),
        )
        assert answer.ok, answer.text
        assert USER in answer.text, path
        assert "mallory" not in answer.text
        return answer.json()

    alert = breach(guarded, "paste.example")
    post(f"alerts/{alert}/ack")
    post(f"alerts/{alert}/note", note="seen")
    post(f"alerts/{alert}/snooze", **{"for": "1h"})
    post("decisions", decision="continue", run=RUN, alert=alert, reason="harmless")
    stop = post("decisions", decision="stop", run=RUN, agent="s-1", reason="not harmless")
    post(f"decisions/{stop['id']}/confirm", reason="ended it by hand")
    post(f"alerts/{alert}/resolve", verdict="real")
    post(f"handovers/{post('handovers')['id']}/accept")
    details = guarded.request("GET", f"/api/v1/alerts/{alert}").text
    assert details.count(USER) >= 4
    assert "mallory" not in details


def test_a_name_is_believed_only_with_the_proxys_secret(guarded):
    def user(headers):
        answer = loopback_session().get(f"{guarded.url}/api/v1/user", headers=headers)
        return answer.json()["user"] if answer.ok else answer.status_code

    proxy = from_proxy(guarded)
    assert user(proxy) == USER
    assert user(proxy | {"Authorization": "Bearer the-sign-ons-own"}) == USER
    assert user({"X-Forwarded-User": "eve", "Authorization": f"Bearer {OPERATOR}"}) is None
    assert user(proxy | {"Authorization": f"Bearer {INGEST}"}) == 403
    assert user(proxy | {"Origin": "https://evil.example"}) == 403
    assert user(from_proxy(guarded, "")) == 401
    assert user(from_proxy(guarded, "a\u202eb")) == user(from_proxy(guarded, "a" * 81)) == 403


def test_a_proxy_that_adds_to_the_clients_header_is_refused(guarded):
    with guarded.connection() as client:
        client.putrequest("GET", "/api/v1/user")
        for name, value in (("X-Forwarded-User", "eve"), *from_proxy(guarded).items()):
            client.putheader(name, value)
        client.endheaders()
        assert b"must replace X-Forwarded-User" in client.getresponse().read()


@pytest.mark.long
def test_the_page_shows_who_is_signed_in_instead_of_asking(guarded, page):
    alert = breach(guarded, "drop.example")
    page.set_extra_http_headers(from_proxy(guarded) | {"X-Forwarded-User": "ana"})
    page.goto(f"{guarded.url}/alerts?alert={alert}")
    form = page.locator("form.rw-handle")
    expect(form.get_by_text("Signed in as")).to_be_visible()
    expect(form.get_by_text("Your name")).to_be_hidden()
    expect(form.locator("[name=by]")).to_have_value("ana")
    expect(form.locator("[name=by]")).not_to_be_editable()


@pytest.mark.parametrize(
    ("table", "problem"),
    [
        ('user_header = "X-User"', "give both"),
        ('user_header = "X-User"\nproxy_secret = "guessable"', "at least 32"),
        (f'user_header = "Cookie"\nproxy_secret = "{"s" * 32}"', "header of its own"),
    ],
)
def test_an_unsafe_access_table_is_refused(table, problem):
    with pytest.raises(PolicyError, match=f"access: .*{problem}"):
        parse_policy(f"[access]\n{table}".encode(), Path("runwatch.toml"))
