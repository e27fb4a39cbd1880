from datetime import timedelta

import pytest


def test_a_critical_escalates_and_repeats_across_a_restart_until_it_is_taken(desk, hook):
    desk.notify(urls=[hook.url()], escalate_urls=[hook.url("lead")])
    alert = desk.alert()
    desk.later()
    desk.later(599)
    assert hook.pages("lead") == []
    desk.later(1)
    [page] = hook.pages("lead")
    assert "(escalated)" in page
    assert "Nobody has acknowledged" in page
    desk.restart()
    desk.later(599)
    assert len(hook.pages("lead")) == 1
    desk.later(1)
    desk.change(alert, state="acknowledged")
    desk.later(6000)
    assert (len(hook.pages()), len(hook.pages("lead"))) == (1, 2)
    changes = desk.column("SELECT change FROM alert_log ORDER BY logged")
    assert changes == ["paged", "escalated", "escalated"]


def test_without_escalate_urls_it_repeats_to_the_same_people_at_their_pace(desk, hook):
    desk.notify(urls=[hook.url()], escalate_after="5s")
    desk.alert()
    for _ in range(15):
        desk.later(5)
    assert len(hook.pages()) == 15


@pytest.mark.parametrize(
    ("fields", "pages"), [({"summon": None}, 0), ({"severity": "warning"}, 1), ({"late": True}, 1)]
)
def test_only_a_live_critical_escalates(desk, hook, fields, pages):
    desk.notify(urls=[hook.url()], warning_urls=[hook.url()])
    desk.alert(**fields)
    for _ in range(3):
        desk.later(3600)
    assert len(hook.pages()) == pages


def test_a_late_critical_starts_its_clock_when_it_reaches_the_present(desk, hook):
    alert = desk.alert(late=True)
    desk.later()
    desk.later(3600)
    desk.summon(alert, "ongoing")
    desk.later()
    desk.later(599)
    [page] = hook.pages()
    assert page.startswith("CRITICAL (late)")
    desk.later(1)
    assert hook.pages()[1].startswith("CRITICAL (escalated)")


def test_a_snooze_is_quiet_and_its_end_pages_once(desk, hook):
    alert = desk.alert()
    desk.later()
    desk.change(alert, snoozed_until=desk.now + timedelta(hours=1))
    desk.later(3599)
    desk.later(2)
    assert len(hook.pages()) == 1
    desk.change(alert, snoozed_until=None)
    desk.summon(alert, "woke")
    desk.later(1)
    assert ["snooze has ended" in page for page in hook.pages()] == [False, True]
    desk.later(600)
    assert "(escalated)" in hook.pages()[2]


def test_a_target_that_was_down_through_many_repeats_gets_one_page(desk, hook):
    hook.status = 500
    desk.alert()
    for _ in range(5):
        desk.later(600)
    hook.status = 200
    desk.later(60)
    assert len(hook.pages()) == 1


def test_repeats_that_began_apart_come_to_share_a_page(desk, hook):
    for number in range(8):
        desk.alert(agent=f"s-{number}")
        desk.later(30)
    for _ in range(25):
        desk.later(60)
    before = len(hook.pages())
    desk.later(600)
    [page] = hook.pages()[before:]
    assert "8 alerts" in page
