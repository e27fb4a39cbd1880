from runwatch.notify.grouping import AGENT_PAGES, ALERT_PAGES, RULE_PAGES


def all_told(desk):
    return desk.column("SELECT DISTINCT state FROM outbox") == ["sent"]


def test_a_storm_is_one_page_and_goes_behind_a_different_critical(desk, hook):
    for number in range(200):
        desk.alert(agent=f"s-{number % 50}")
    desk.alert(agent="odd-one", title="the odd one out")
    desk.alert(rule="canary", agent="thief")
    desk.alert(run="another-run")
    desk.later()
    canary, another, storm = hook.pages()
    assert canary.startswith("CRITICAL canary")
    assert "another-run" in another
    assert "201 alerts from 51 agents of run cyber-07" in storm
    assert "the odd one out" in storm
    assert "and 193 more" in storm
    assert all_told(desk)


def test_a_storm_that_trickles_is_slowed_and_slows_nothing_else(desk, hook):
    for _ in range(40):
        desk.alert()
        desk.later(1)
    assert len(hook.pages()) == AGENT_PAGES
    for fields in ({"rule": "canary"}, {"agent": "s-2"}, {"run": "another-run"}):
        desk.alert(**fields)
        desk.later()
    assert len(hook.pages()) == AGENT_PAGES + 3
    desk.later(30)
    assert "30 alerts from agent s-1" in hook.pages()[-1]
    assert all_told(desk)


def test_a_storm_across_runs_is_slowed_too(desk, hook):
    for number in range(RULE_PAGES + 20):
        desk.alert(run=f"run-{number}")
        desk.later(1)
    desk.later(60)
    assert len(hook.pages()) == RULE_PAGES + 1
    assert "20 alerts from 20 agents in 20 runs" in hook.pages()[-1]


def test_pages_that_were_answered_do_not_count_as_a_storm(desk, hook):
    for _ in range(AGENT_PAGES + 2):
        alert = desk.alert()
        desk.later(1)
        desk.change(alert, state="acknowledged")
    assert len(hook.pages()) == AGENT_PAGES + 2


def test_an_alert_that_keeps_reopening_is_slowed_but_not_lost(desk, hook):
    alert = desk.alert()
    desk.later()
    for number in range(20):
        desk.change(alert, reopened=f"reopened, closed before: return {number}")
        desk.summon(alert, "reopened")
        desk.later(1)
    assert len(hook.pages()) == ALERT_PAGES
    desk.later(60)
    [last] = hook.pages()[ALERT_PAGES:]
    assert "closed before: return 19" in last
