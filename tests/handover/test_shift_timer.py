import base64
import io
from contextlib import closing
from datetime import datetime, timedelta
from pathlib import Path

import pytest
from apprise.plugins import slack
from PIL import Image

from runwatch.handover import storage
from runwatch.handover.period import Request
from runwatch.handover.shift_timer import ShiftTimer
from runwatch.monitor.monitor import Monitor
from runwatch.policy.file import PolicyFile
from runwatch.policy.handover import HandoverSettings
from runwatch.policy.loader import PolicyError, parse_policy
from runwatch.store.database import Database
from tests.support.browser import chromium_path
from tests.support.nights import END, HOUR, NIGHT_POLICY, at
from tests.support.processes import eventually

# END and every eight hours from it.
TIMES = '[handover]\ntimes = ["03:20", "11:20", "19:20"]\nzone = "Europe/Berlin"\n'


@pytest.fixture
def start(tmp_path, night_file):
    """Each call is a restart of the server, whose clock the test then moves."""
    (tmp_path / "night.duckdb").write_bytes(night_file)
    with closing(Database(tmp_path / "night.duckdb")) as database:

        def restarted(table):
            (config := tmp_path / "runwatch.toml").write_text(NIGHT_POLICY + table)
            return ShiftTimer(Monitor(database, PolicyFile(config), live=False))

        yield restarted


@pytest.fixture
def no_browser(monkeypatch):
    monkeypatch.setenv("RUNWATCH_CHROMIUM", "/no/browser")


def step(schedule, *moments):
    for moment in moments:
        schedule.step(at(moment))
        schedule.deliveries.wait(30)
        schedule.deliveries.collect(at(moment))
    with schedule.monitor.database.reading() as session:
        return storage.kept(session)


@pytest.mark.slow
def test_once_a_shift_across_restarts_and_downtime(start):
    assert step(start(TIMES), HOUR, END - 1) == []
    start(TIMES).writer.hand_over(Request(by="night-shift", notes="Mind s-2."), at(END - 60))
    written, _ = step(start(TIMES), END, END + 1)
    assert (written["since"], written["until"], written["notes"]) == (at(0), at(END), "Mind s-2.")
    assert len(step(start(TIMES), END + 2, END - HOUR, END + 3)) == 2
    late, *_ = step(start(TIMES), 3 * END + HOUR)
    assert (late["id"], late["since"], late["until"]) == (3, at(END), at(3 * END))
    step(start(""), 3 * END + 2 * HOUR)
    assert len(step(start(TIMES), 9 * END + 1, 9 * END + 2)) == 3, "it was off meanwhile"


@pytest.mark.parametrize(
    ("day", "expected"),
    [
        ("2027-03-27", ["27 01:30", "27 07:00", "28 01:30", "28 06:00", "29 00:30"]),
        ("2027-10-30", ["30 00:30", "30 06:00", "31 00:30", "31 07:00", "01 01:30"]),
    ],
)
def test_a_time_that_the_clocks_skip_or_repeat_comes_once(day, expected):
    settings = HandoverSettings(times=("8:00", "02:30"), zone="Europe/Berlin")
    moments = (datetime.fromisoformat(f"{day}T02:00Z") + timedelta(hours=n) for n in range(49))
    assert [f"{it:%d %H:%M}" for it in sorted(set(map(settings.last_change, moments)))] == expected


@pytest.mark.slow
@pytest.mark.skipif(not chromium_path(), reason="no Chromium on PATH")
def test_it_is_sent_with_its_picture_or_else_without(start, hook):
    hook.refuses = "image/png"
    schedule = start(f'{TIMES}urls = ["{hook.url()}"]')
    # A shift with no data has no charts, and is quick to draw.
    [entry] = step(schedule, 3 * END - 1, 3 * END, 3 * END + 1, 3 * END + 3)
    [attached] = hook.attempts[0].json["attachments"]
    assert attached["filename"] == "handover-1-2026-07-26-1920.png"
    assert Image.open(io.BytesIO(base64.b64decode(attached["base64"]))).width == 1000
    [text] = hook.notifications()
    assert text.startswith("Shift handover 1: CRITICAL\n") and "reached paste[.]example" in text
    assert text.endswith("No picture: it could not be delivered")
    assert entry["sent_to"] == ["handover.urls[0] (json)"]


def test_a_failed_send_is_seen_and_retried_until_the_url_is_corrected(start, hook, no_browser):
    hook.status = 503
    schedule = start(f'{TIMES}urls = ["{hook.url("secret")}"]')
    [entry] = step(schedule, END - 1, END, END + 0.5, END + 1, END + 2)
    assert len(hook.attempts) == 2
    problem = "handover.urls[0] (json): it answered HTTP 503; it will be tried again"
    assert entry["unsent"] == [problem]
    [(title, _)] = schedule.faults(at(END + 2)).values()
    assert title == "handovers are not reaching handover.urls[0] (json)"
    todos = schedule.writer.report(Request(), at(END + 2)).entry["todos"]
    assert f"Fix the delivery of handover 1: {problem}" in todos

    hook.status = 200
    urls = f'urls = ["{hook.url("wake")}"]\nwarning_urls = ["{hook.url()}"]'
    schedule = start(f"{TIMES}[notify]\n{urls}")
    [entry] = step(schedule, END + 3, END + 4, END + 5)
    [text] = [request.text for request in hook.taken]
    assert "No picture" in text and hook.notifications() == [text]
    assert (entry["unsent"], schedule.faults(at(END + 5))) == ([], {})


def test_a_slack_webhook_is_sent_a_note_that_there_is_no_picture(start, hook, monkeypatch):
    monkeypatch.setattr(slack.NotifySlack, "webhook_url", hook.url("services", "http"))
    step(start(f'{TIMES}urls = ["slack://T000/B000/XXXX"]'), END - 1, END)
    [request] = hook.taken
    assert b"No picture: this service takes no attachments" in request.body


def test_sending_is_given_up_after_a_day(start, hook, no_browser):
    hook.status = 503
    step(start(f'{TIMES}urls = ["{hook.url()}"]'), END - 1, END)
    *_, entry = step(start(f'{TIMES}urls = ["{hook.url()}"]'), END + 25 * HOUR)
    assert entry["unsent"][0].endswith("HTTP 503; given up")


def test_the_thread_makes_up_for_downtime(start, hook, no_browser):
    table = f'{TIMES}urls = ["{hook.url()}"]'
    step(start(table), END - 1)
    (schedule := start(table)).start()
    eventually(hook.notifications)
    schedule.stop()
    with schedule.monitor.database.reading() as session:
        assert [it["sent_to"] for it in storage.kept(session)] == [["handover.urls[0] (json)"]]


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ('times = ["24:00"]', "handover: times[0]: '24:00' is not a time of day"),
        ('zone = "Berlin"', "handover: zone: 'Berlin' is not a time zone"),
        ('times = ["08:00"]\nurls = ["hunter2"]', "handover: urls[0]: give an Apprise URL"),
        ('urls = ["json://chat.example"]', "nothing is sent without times"),
    ],
)
def test_a_bad_table_is_refused(lines, cause):
    with pytest.raises(PolicyError) as refusal:
        parse_policy(f"[handover]\n{lines}".encode(), Path("runwatch.toml"))
    assert cause in str(refusal.value) and "hunter2" not in str(refusal.value)
