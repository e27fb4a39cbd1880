"""What Apprise's own plugins make of a notification."""

import pytest
from apprise.plugins import jira, opsgenie

from runwatch.notify import sender, services
from runwatch.notify.targets import Target
from runwatch.notify.templates import Notification, trial_notification


@pytest.mark.parametrize(
    ("scheme", "addresses"),
    [("opsgenie", opsgenie.OPSGENIE_API_LOOKUP), ("jira", jira.JIRA_API_LOOKUP)],
)
def test_every_notification_opens_an_alert_and_a_critical_is_p1(
    hook, monkeypatch, scheme, addresses
):
    hook.answer = b'{"requestId": "1"}'
    for region in addresses:
        monkeypatch.setitem(addresses, region, hook.url("alerts", "http"))

    def send(page, options=""):
        return sender.send(Target("urls", 0, f"{scheme}://key/{options}"), page)

    critical = Notification("critical", "title", "body")
    assert send(trial_notification("notify.urls[0]")) is None
    send(critical)
    send(critical, "?priority=2")
    send(Notification("critical", "a handover", "body", may_wake=False))
    assert [request.json["priority"] for request in hook.taken] == ["P3", "P1", "P2", "P3"]
    hook.status = 401
    assert send(trial_notification("notify.urls[0]")) == "it answered HTTP 401"


@pytest.mark.parametrize(
    ("url", "setting", "value"),
    [
        ("pover://user@token", "priority", 1),
        ("ntfys://push.example/topic", "priority", "max"),
        ("gotifys://push.example/token", "priority", 8),
        ("squadcast://token", "priority", "P1"),
        ("ilert://key", "priority", "high"),
        ("pagertree://int_xxxxxxxxxxx", "urgency", "critical"),
    ],
)
def test_a_critical_is_urgent_where_the_service_has_priorities(url, setting, value):
    assert getattr(services.service_for(url, urgent=True), setting) == value
    assert getattr(services.service_for(url), setting) != value


def test_slack_takes_a_picture_only_from_a_bot():
    assert services.takes_attachments("slack://xoxb-1234-1234-abcd/#evals")
    assert not services.takes_attachments("slack://T000/B000/XXXX")


@pytest.mark.parametrize("field", [",", "&cc=", "&bcc="])
def test_a_dead_recipient_is_retried_alone_and_stops_no_escalation(harness, mailbox, field):
    mailbox.unknown = {"gone@example.org"}
    harness.notify(urls=[f"{mailbox.url()}{field}gone@example.org"])
    harness.alert()
    for seconds in (0, 1, 2):
        harness.later(seconds)
    assert mailbox.recipients == ["on-call@example.org"]
    [(_, detail)] = harness.faults().values()
    assert "only some recipients" in detail
    assert harness.notifier.why_nobody_is_notified(harness.now) is None
    harness.later(600)
    assert mailbox.recipients == ["on-call@example.org"] * 2
    mailbox.unknown = set()
    harness.later(60)
    assert mailbox.recipients[2:] == ["gone@example.org"]
    assert not harness.faults()
