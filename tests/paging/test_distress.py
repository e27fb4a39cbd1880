"""The notification that runwatch is not watching, on a clock that the test turns."""

import threading
from datetime import UTC, datetime

from runwatch.paging.distress import Distress
from runwatch.paging.pager import Orders
from runwatch.policy.model import from_mapping

FIRST, AGAIN = "CRITICAL runwatch is not", "CRITICAL (escalated) runwatch is not"
OVER = "RESOLVED runwatch is"


def play(distress, notify, seconds, trouble="no room"):
    orders = Orders(from_mapping({"notify": notify}).notify)
    for second in seconds:
        before = set(threading.enumerate())
        distress.turn(trouble, orders.notify, orders.wording, datetime.now(UTC), second)
        for thread in set(threading.enumerate()) - before:
            if thread.name == "page":
                thread.join()


def headings(texts):
    return [text.partition(" watching")[0] for text in texts]


def test_it_repeats_and_escalates_across_a_restart_until_it_is_over(hook):
    notify = {"urls": [hook.url()], "escalate_urls": [hook.url("lead")]}
    play(distress := Distress(), notify, range(300))
    distress = Distress(distress.told, distress.began, distress.announced_s)
    play(distress, notify, range(300, 600))
    assert (headings(hook.pages()), hook.pages("lead")) == ([FIRST], [])
    play(distress, notify, range(600, 1300))
    play(distress, notify, range(1300, 2600), trouble=None)
    assert headings(hook.pages()) == [FIRST, AGAIN, AGAIN, OVER]
    assert headings(hook.pages("lead")) == [AGAIN, AGAIN, OVER]


def test_a_dead_recipient_neither_floods_nor_silences_the_others(mailbox):
    mailbox.unknown = {"gone@example.org"}
    notify = {"urls": [f"{mailbox.url()},gone@example.org"]}
    play(distress := Distress(), notify, [*range(8), 700, 701])
    play(distress, notify, range(702, 900, 40), trouble=None)
    assert headings(message["Subject"] for message in mailbox.messages) == [FIRST, AGAIN, OVER]
