"""Who is paged, and what happens when they cannot be."""

import logging

import duckdb
import pytest

from runwatch.notify.background import DEADLINE
from tests.support.processes import eventually


def test_each_severity_goes_to_its_own_targets_once(harness, hook):
    harness.notify(urls=[hook.url("a"), hook.url("b")], warning_urls=[hook.url("w")])
    for severity in ("critical", "warning", "info"):
        harness.alert(severity=severity, agent=severity)
    harness.alert(enqueue=None, agent="imported")
    harness.later()
    harness.restart()
    harness.later(5)
    assert sorted((page.path, page.json["type"]) for page in hook.attempts) == [
        ("/a", "failure"), ("/b", "failure"), ("/w", "warning"),
    ]  # fmt: skip
    assert harness.rows("SELECT alert, change, who, note FROM alert_log ORDER BY ALL") == [
        (1, "paged", None, "notify.urls[0] (json)"),
        (1, "paged", None, "notify.urls[1] (json)"),
        (2, "paged", None, "notify.warning_urls[0] (json)"),
    ]


def test_a_warning_that_is_raised_pages_as_a_critical(harness, hook):
    alert = harness.alert(severity="warning")
    harness.later()
    harness.change(alert, severity="critical")
    harness.enqueue(alert, "raised")
    harness.later()
    [page] = hook.notifications()
    assert "raised to critical" in page


def test_a_failed_page_backs_off_survives_a_restart_and_arrives_once(harness, hook):
    hook.status = 503
    harness.alert()
    harness.later()
    assert not harness.faults()
    tries = []
    for _ in range(8):
        harness.later(1)
        tries.append(len(hook.attempts))
    assert tries == [2, 2, 3, 3, 3, 3, 4, 4]

    harness.restart()
    [(title, detail)] = harness.faults().values()
    assert "notify.urls[0]" in title
    assert "HTTP 503" in detail
    assert harness.notifier.why_nobody_is_notified(harness.now) == "delivery is failing"
    hook.status = 200
    harness.later()
    harness.later(120)
    assert len(hook.notifications()) == 1
    assert not harness.faults()


def test_a_redirect_is_not_delivery(harness, hook):
    hook.status = 302
    harness.alert()
    harness.later()
    assert [request.path for request in hook.attempts] == ["/page"]
    assert harness.column("SELECT state FROM outbox") == ["waiting"]


def test_a_hanging_target_delays_no_other_and_is_given_up_on(harness, hook, other_hook):
    other_hook.hang()
    harness.notify(urls=[other_hook.url("page?rto=600"), hook.url()])
    harness.alert()
    harness.alert()
    eventually(lambda: not harness.notifier.step(harness.now) and len(hook.notifications()) == 2)
    eventually(lambda: len(other_hook.attempts) == 1)
    eventually(
        lambda: not harness.notifier.step(harness.now) and len(harness.rows("FROM alert_log")) == 2
    )
    harness.notifier.step(harness.now + DEADLINE)
    assert harness.column("SELECT error FROM notification_targets WHERE failed = 1") == [
        "no answer within 60 s"
    ]


def test_a_page_that_is_always_refused_holds_up_no_other(harness, hook):
    hook.refuses = "indigestible"
    harness.alert(title="indigestible", agent="s-2")
    harness.later()
    harness.alert()
    harness.later(1)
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
def test_a_waiting_page_is_dropped_once_it_needs_nobody(harness, hook, change):
    hook.status = 500
    alert = harness.alert()
    harness.later()
    harness.later(1)
    harness.change(alert, **change)
    hook.status = 200
    harness.later(900)
    assert hook.notifications() == []
    assert harness.faults()
    harness.later(3600)
    assert not harness.faults()


def test_a_spell_that_cleared_while_the_target_was_down_is_still_told(harness, hook):
    hook.status = 500
    alert = harness.alert()
    harness.later()
    harness.change(alert, state="resolved", resolution="cleared")
    hook.status = 200
    harness.later(900)
    [page] = hook.notifications()
    assert "cleared by itself" in page


def test_mending_a_url_delivers_what_waited_and_repeats_nothing(harness, hook, other_hook):
    other_hook.status = 404
    harness.notify(urls=[hook.url("working"), other_hook.url("typo")])
    harness.alert()
    harness.later()
    harness.later(1)
    harness.notify()
    harness.later(1)
    harness.notify(urls=[hook.url("mended"), hook.url("working")])
    harness.later(1)
    assert [request.path for request in hook.taken] == ["/working", "/mended"]
    assert not harness.faults()


def test_a_failing_target_is_reported_to_the_others_and_starts_no_loop(harness, hook, other_hook):
    hook.status = other_hook.status = 500
    harness.notify(urls=[hook.url()], warning_urls=[hook.url(), other_hook.url()])
    harness.alert()
    harness.later()
    harness.later(1)
    [(key, (title, _))] = harness.faults().items()
    harness.alert(
        rule="monitor-fault", key=key, title=title, severity="warning", run=None, agent=None
    )
    for _ in range(4):
        harness.later(60)
    assert list(harness.faults()) == [key]
    hook.status = other_hook.status = 200
    harness.later(60)
    assert ["monitor-fault" in page for page in hook.notifications()] == [False]
    assert ["monitor-fault" in page for page in other_hook.notifications()] == [True]


def test_a_page_whose_delivery_cannot_be_stored_is_not_sent_again(harness, hook):
    harness.alert()
    harness.notifier.step(harness.now)
    harness.notifier.wait_for_calls(30)
    harness.execute("ALTER TABLE alert_log RENAME TO unwritable")
    for _ in range(3):
        with pytest.raises(duckdb.Error):
            harness.later(60)
    harness.execute("ALTER TABLE unwritable RENAME TO alert_log")
    harness.later(60)
    assert len(hook.attempts) == 1
    assert harness.column("SELECT state FROM outbox") == ["sent"]


def test_no_secret_of_a_url_is_stored_or_logged(harness, hook, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("runwatch"), "propagate", True)
    caplog.set_level(logging.DEBUG, "runwatch")
    hook.status = 500
    harness.notify(urls=[f"json://user:hunter2@127.0.0.1:{hook.port}/hunter2?key=hunter2"])
    harness.alert()
    harness.later()
    harness.later(1)
    stored = [
        harness.rows(f"FROM {table}") for table in ("outbox", "notification_targets", "alert_log")
    ]
    assert "HTTP 500" in caplog.text
    assert "hunter2" not in f"{stored}{caplog.text}{harness.faults()}{harness.notifier.settings}"
