"""The notification that runwatch is not watching, on a clock that the test turns."""

import threading
from datetime import UTC, datetime

from runwatch.notify.notifier import NotifierSettings
from runwatch.notify.outage import OutageNotifier
from runwatch.policy.model import from_mapping

FIRST, AGAIN = "CRITICAL runwatch is not", "CRITICAL (escalated) runwatch is not"
OVER = "RESOLVED runwatch is"


def play(outage, notify, seconds, trouble="no room"):
    orders = NotifierSettings(from_mapping({"notify": notify}).notify)
    for second in seconds:
        before = set(threading.enumerate())
        outage.step(trouble, orders.notify, orders.templates, datetime.now(UTC), second)
        for thread in set(threading.enumerate()) - before:
            if thread.name == "outgoing call":
                thread.join()


def headings(texts):
    return [text.partition(" watching")[0] for text in texts]


def test_it_repeats_and_escalates_across_a_restart_until_it_is_over(hook):
    notify = {"urls": [hook.url()], "escalate_urls": [hook.url("lead")]}
    play(outage := OutageNotifier(), notify, range(300))
    outage = OutageNotifier(outage.notified, outage.began, outage.announced_s)
    play(outage, notify, range(300, 600))
    assert (headings(hook.notifications()), hook.notifications("lead")) == ([FIRST], [])
    play(outage, notify, range(600, 1300))
    play(outage, notify, range(1300, 2600), trouble=None)
    assert headings(hook.notifications()) == [FIRST, AGAIN, AGAIN, OVER]
    assert headings(hook.notifications("lead")) == [AGAIN, AGAIN, OVER]


def test_a_dead_recipient_neither_floods_nor_silences_the_others(mailbox):
    mailbox.unknown = {"gone@example.org"}
    notify = {"urls": [f"{mailbox.url()},gone@example.org"]}
    play(outage := OutageNotifier(), notify, [*range(8), 700, 701])
    play(outage, notify, range(702, 900, 40), trouble=None)
    assert headings(message["Subject"] for message in mailbox.messages) == [FIRST, AGAIN, OVER]
