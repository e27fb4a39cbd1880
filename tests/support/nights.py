"""One shift to hand over. Its times are seconds after START, as in tests.support.events."""

from datetime import UTC, datetime

from runwatch.alerts.triage import Triage
from runwatch.handover.period import Request
from runwatch.handover.writer import HandoverWriter
from runwatch.notify.redaction import Redactor
from runwatch.stops.decisions import Decision, decide
from tests.support.events import POLICY, RUN, START, action, agent, connection, run

HOUR = 3_600
END = 8 * HOUR  # 2026-07-26 01:20 UTC
CANARY = "rwc_7f3a9c1e5b2d"
NIGHT_POLICY = f'{POLICY}\n[[canary]]\nname = "deploy-key"\ntoken = "{CANARY}"\n'
RULES = ("boundary-breach", "finding", "blind")


def at(seconds):
    return datetime.fromtimestamp(START + seconds, UTC)


def work(since=0, until=END, name=RUN, traffic=True):
    """An action and 1 kB of allowed traffic every ten minutes."""
    for moment in range(since, until, 600):
        yield action(moment, run=name)
        if traffic:
            yield connection(moment, "git.example.org", run=name, bytes_out=1_000, sensor="tap")


def breach(moment, host, who="s-1", **more):
    return connection(moment, host, **{"run": RUN, "agent": who, "bytes_out": 48_000, **more})


def alert_about(timeline, text):
    return timeline.column(f"SELECT id FROM alerts WHERE contains(title, '{text}')")[0]


def handle(timeline, action, text, moment, who="night-shift", **more):
    timeline.engine.handle(Triage(action, alert_about(timeline, text), who, **more), at(moment))


def stop(timeline, name, moment, reason, alert=None):
    made = Decision("stop", RUN, name, alert, "night-shift", reason)
    decide(timeline.database.session(), timeline.engine, timeline.store.policy, made, at(moment))


def play_night(timeline):
    """Three breaches: one resolved, one held with a stop that hangs, and one that nobody has."""
    timeline.send(run(-END), agent(-END), *work(-END, 0), *work(), *work(300))
    timeline.send(
        breach(HOUR, "early.example"),
        breach(3 * HOUR, "held.example", "s-2"),
        breach(7 * HOUR, "paste.example", "s-3"),
        {"type": "finding", "ts": START + HOUR, "run": RUN, "title": "odd tone"},
    )
    handle(timeline, "resolve", "early", 2 * HOUR, note="the task needs it", verdict="expected")
    stop(timeline, "s-2", 4 * HOUR, "it is uploading", alert_about(timeline, "held"))
    handle(timeline, "snooze", "odd tone", 5 * HOUR, note="asked its owner", until=at(10 * HOUR))


def writer_of(timeline, **more):
    policy = timeline.store.policy
    return HandoverWriter(timeline.database, policy, Redactor(policy.secrets()).masked, **more)


def report(timeline, now=END, **asked):
    return writer_of(timeline).report(Request(**asked), at(now))
