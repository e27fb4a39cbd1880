"""Who is paged, and what happens when they cannot be."""

import logging

import duckdb
import pytest

from runwatch.notify import outbox
from runwatch.notify.background import DEADLINE
from tests.support.processes import eventually


def test_each_severity_goes_to_its_own_targets_once(desk, hook):
    desk.notify(urls=[hook.url("a"), hook.url("b")], warning_urls=[hook.url("w")])
    for severity in ("critical", "warning", "info"):
        desk.alert(severity=severity, agent=severity)
    desk.alert(summon=None, agent="imported")
    desk.later()
    desk.restart()
    desk.later(5)
    assert sorted((page.path, page.json["type"]) for page in hook.attempts) == [
        ("/a", "failure"), ("/b", "failure"), ("/w", "warning"),
    ]  # fmt: skip
    assert desk.rows("SELECT alert, change, who, note FROM alert_log ORDER BY ALL") == [
        (1, "paged", None, "notify.urls[0] (json)"),
        (1, "paged", None, "notify.urls[1] (json)"),
        (2, "paged", None, "notify.warning_urls[0] (json)"),
    ]


def test_a_warning_that_is_raised_pages_as_a_critical(desk, hook):
    alert = desk.alert(severity="warning")
    desk.later()
    desk.change(alert, severity="critical")
    desk.summon(alert, "raised")
    desk.later()
    [page] = hook.pages()
    assert "raised to critical" in page


def test_a_failed_page_backs_off_survives_a_restart_and_arrives_once(desk, hook):
    hook.status = 503
    desk.alert()
    desk.later()
    assert not desk.faults()
    tries = []
    for _ in range(8):
        desk.later(1)
        tries.append(len(hook.attempts))
    assert tries == [2, 2, 3, 3, 3, 3, 4, 4]
    assert outbox.backoff(10_000).total_seconds() == 60

    desk.restart()
    [(title, detail)] = desk.faults().values()
    assert "notify.urls[0]" in title
    assert "HTTP 503" in detail
    assert desk.notifier.why_nobody_is_notified(desk.now) == "delivery is failing"
    hook.status = 200
    desk.later()
    desk.later(120)
    assert len(hook.pages()) == 1
    assert not desk.faults()


def test_a_redirect_is_not_delivery(desk, hook):
    hook.status = 302
    desk.alert()
    desk.later()
    assert [request.path for request in hook.attempts] == ["/page"]
    assert desk.column("SELECT state FROM outbox") == ["waiting"]


def test_a_hanging_target_delays_no_other_and_is_given_up_on(desk, hook, other_hook):
    other_hook.hang()
    desk.notify(urls=[other_hook.url("page?rto=600"), hook.url()])
    desk.alert()
    desk.alert()
    eventually(lambda: not desk.notifier.turn(desk.now) and len(hook.pages()) == 2)
    eventually(lambda: len(other_hook.attempts) == 1)
    eventually(lambda: not desk.notifier.turn(desk.now) and len(desk.rows("FROM alert_log")) == 2)
    desk.notifier.turn(desk.now + DEADLINE)
    assert desk.column("SELECT error FROM notification_targets WHERE failed = 1") == [
        "no answer within 60 s"
    ]


def test_a_page_that_is_always_refused_holds_up_no_other(desk, hook):
    hook.refuses = "indigestible"
    desk.alert(title="indigestible", agent="s-2")
    desk.later()
    desk.alert()
    desk.later(1)
    assert "trouble number 2" in hook.attempts[1].text


@pytest.mark.parametrize(
    "change",
    [
        {"state": "acknowledged"},
        {"state": "resolved", "resolution": "withdrawn"},
        {"snoozed_until": "2100-01-01"},
        {"severity": "info"},
    ],
)
def test_a_waiting_page_is_dropped_once_it_needs_nobody(desk, hook, change):
    hook.status = 500
    alert = desk.alert()
    desk.later()
    desk.later(1)
    desk.change(alert, **change)
    hook.status = 200
    desk.later(900)
    assert hook.pages() == []
    assert desk.faults()
    desk.later(3600)
    assert not desk.faults()


def test_a_spell_that_cleared_while_the_target_was_down_is_still_told(desk, hook):
    hook.status = 500
    alert = desk.alert()
    desk.later()
    desk.change(alert, state="resolved", resolution="cleared")
    hook.status = 200
    desk.later(900)
    [page] = hook.pages()
    assert "cleared by itself" in page


def test_mending_a_url_delivers_what_waited_and_repeats_nothing(desk, hook, other_hook):
    other_hook.status = 404
    desk.notify(urls=[hook.url("working"), other_hook.url("typo")])
    desk.alert()
    desk.later()
    desk.later(1)
    desk.notify()
    desk.later(1)
    desk.notify(urls=[hook.url("mended"), hook.url("working")])
    desk.later(1)
    assert [request.path for request in hook.taken] == ["/working", "/mended"]
    assert not desk.faults()


def test_a_failing_target_is_reported_to_the_others_and_starts_no_loop(desk, hook, other_hook):
    hook.status = other_hook.status = 500
    desk.notify(urls=[hook.url()], warning_urls=[hook.url(), other_hook.url()])
    desk.alert()
    desk.later()
    desk.later(1)
    [(key, (title, _))] = desk.faults().items()
    desk.alert(rule="monitor-fault", key=key, title=title, severity="warning", run=None, agent=None)
    for _ in range(4):
        desk.later(60)
    assert list(desk.faults()) == [key]
    hook.status = other_hook.status = 200
    desk.later(60)
    assert ["monitor-fault" in page for page in hook.pages()] == [False]
    assert ["monitor-fault" in page for page in other_hook.pages()] == [True]


def test_a_page_whose_delivery_cannot_be_stored_is_not_sent_again(desk, hook):
    desk.alert()
    desk.notifier.turn(desk.now)
    desk.notifier.wait_for_calls(30)
    desk.execute("ALTER TABLE alert_log RENAME TO unwritable")
    for _ in range(3):
        with pytest.raises(duckdb.Error):
            desk.later(60)
    desk.execute("ALTER TABLE unwritable RENAME TO alert_log")
    desk.later(60)
    assert len(hook.attempts) == 1
    assert desk.column("SELECT state FROM outbox") == ["sent"]


def test_no_secret_of_a_url_is_stored_or_logged(desk, hook, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("runwatch"), "propagate", True)
    caplog.set_level(logging.DEBUG, "runwatch")
    hook.status = 500
    desk.notify(urls=[f"json://user:hunter2@127.0.0.1:{hook.port}/hunter2?key=hunter2"])
    desk.alert()
    desk.later()
    desk.later(1)
    stored = [
        desk.rows(f"FROM {table}") for table in ("outbox", "notification_targets", "alert_log")
    ]
    assert "HTTP 500" in caplog.text
    assert "hunter2" not in f"{stored}{caplog.text}{desk.faults()}{desk.notifier.orders}"
