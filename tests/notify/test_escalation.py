from datetime import timedelta

import pytest


def test_a_critical_escalates_and_repeats_across_a_restart_until_it_is_taken(harness, hook):
    harness.notify(urls=[hook.url()], escalate_urls=[hook.url("lead")])
    alert = harness.alert()
    harness.later()
    harness.later(599)
    assert hook.notifications("lead") == []
    harness.later(1)
    [page] = hook.notifications("lead")
    assert "(escalated)" in page
    assert "Nobody has acknowledged" in page
    harness.restart()
    harness.later(599)
    assert len(hook.notifications("lead")) == 1
    harness.later(1)
    harness.change(alert, state="acknowledged")
    harness.later(6000)
    assert (len(hook.notifications()), len(hook.notifications("lead"))) == (1, 2)
    changes = harness.column("SELECT change FROM alert_log ORDER BY logged")
    assert changes == ["paged", "escalated", "escalated"]


@pytest.mark.slow
def test_without_escalate_urls_it_repeats_to_the_same_people_at_their_pace(harness, hook):
    harness.notify(urls=[hook.url()], escalate_after="5s")
    harness.alert()
    for _ in range(15):
        harness.later(5)
    assert len(hook.notifications()) == 15


@pytest.mark.parametrize(
    ("fields", "pages"), [({"enqueue": None}, 0), ({"severity": "warning"}, 1), ({"late": True}, 1)]
)
def test_only_a_live_critical_escalates(harness, hook, fields, pages):
    harness.notify(urls=[hook.url()], warning_urls=[hook.url()])
    harness.alert(**fields)
    for _ in range(3):
        harness.later(3600)
    assert len(hook.notifications()) == pages


def test_a_late_critical_starts_its_clock_when_it_reaches_the_present(harness, hook):
    alert = harness.alert(late=True)
    harness.later()
    harness.later(3600)
    harness.enqueue(alert, "ongoing")
    harness.later()
    harness.later(599)
    [page] = hook.notifications()
    assert page.startswith("CRITICAL (late)")
    harness.later(1)
    assert hook.notifications()[1].startswith("CRITICAL (escalated)")


def test_a_snooze_is_quiet_and_its_end_pages_once(harness, hook):
    alert = harness.alert()
    harness.later()
    harness.change(alert, snoozed_until=harness.now + timedelta(hours=1))
    harness.later(3599)
    harness.later(2)
    assert len(hook.notifications()) == 1
    harness.change(alert, snoozed_until=None)
    harness.enqueue(alert, "woke")
    harness.later(1)
    assert ["snooze has ended" in page for page in hook.notifications()] == [False, True]
    harness.later(600)
    assert "(escalated)" in hook.notifications()[2]


@pytest.mark.slow
def test_a_target_that_was_down_through_many_repeats_gets_one_page(harness, hook):
    hook.status = 500
    harness.alert()
    for _ in range(5):
        harness.later(600)
    hook.status = 200
    harness.later(60)
    assert len(hook.notifications()) == 1


@pytest.mark.slow
def test_repeats_that_began_apart_come_to_share_a_page(harness, hook):
    for number in range(8):
        harness.alert(agent=f"s-{number}")
        harness.later(30)
    for _ in range(25):
        harness.later(60)
    before = len(hook.notifications())
    harness.later(600)
    [page] = hook.notifications()[before:]
    assert "8 alerts" in page
