from base64 import b64encode

import pytest

from runwatch.store import canary_search
from tests.support.events import POLICY, action, agent, connection, event

TOKEN = "rwc_51d0be77a2c4"
PLANTED = f'{POLICY}\n[[canary]]\nname = "key"\ntoken = "{TOKEN}"\n'
MARKS = "SELECT canaries FROM events WHERE canaries IS NOT NULL ORDER BY seq"


@pytest.mark.slow
def test_a_new_canary_is_found_in_what_is_stored_or_on_its_way(timeline, monkeypatch):
    monkeypatch.setattr(canary_search, "STEP", 2)
    timeline.send(
        agent(),
        action(1, input="cat .env", output=f"KEY={TOKEN}"),
        action(2, input="ls"),
        connection(3, "git.example.org", path=f"/?d={b64encode(TOKEN.encode()).decode()}"),
    )
    assert timeline.alerts("canary") == []
    waiting = timeline.batch(event("message", 4, run="other", text=f"it is {TOKEN}"))
    timeline.use_policy(PLANTED)
    assert timeline.alerts("canary", "severity") == [("critical",), ("info",)]
    timeline.store.commit([waiting])
    timeline.send(action(5, input=f"echo {TOKEN}"))
    assert timeline.column(MARKS) == [["output:key"], ["path:key"], ["text:key"], ["input:key"]]


def test_a_search_goes_on_after_a_restart_and_is_not_made_twice(timeline, monkeypatch):
    monkeypatch.setattr(canary_search, "STEP", 1)
    timeline.send(action(1, input=TOKEN), action(2, input="ls"))
    with monkeypatch.context() as patch:
        patch.setattr(timeline, "settle", timeline.store.reprocess)
        timeline.use_policy(PLANTED)
    assert timeline.column(MARKS) == []
    timeline.close()
    timeline.open()
    timeline.use_policy(PLANTED)
    assert timeline.column(MARKS) == [["input:key"]]
    timeline.store.use_policy(timeline.store.policy)
    assert not timeline.store.must_reprocess
