"""Match a probe's tries with the traffic that sensors report, whichever arrives first."""

from bisect import bisect_left, bisect_right, insort
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

import msgspec

from runwatch import queries
from runwatch.client.probe import LONGEST_TIMEOUT_S
from runwatch.events import hosts
from runwatch.events.model import Event, NetworkEvent, ProbeEvent
from runwatch.events.times import MINUTE, SECOND, to_datetime
from runwatch.store.attribution import GRACE
from runwatch.store.classification import Classification, Classifier
from runwatch.store.probe_labels import ACTION_MEMORY, Claim
from runwatch.store.session import Session
from runwatch.store.tables import NUMBER, TEXT, TIME, TRUTH, table_of

# How far from a try a sensor may put it. Flow logs keep time to about a minute.
REACH = MINUTE
# In a flood, only this many like reports in ten seconds are compared. The rest get no label.
MOST_ALIKE = 200

_NO_SEQ = 2**62
_TRY_COLUMNS = {
    "probe": NUMBER, "number": NUMBER, "ts": TIME, "via": TEXT, "observed": TEXT, "host": TEXT,
    "port": NUMBER, "dest_ip": TEXT, "src_ip": TEXT, "src_port": NUMBER, "is_bare": TRUTH,
}  # fmt: skip

# A probe's last try begins after one lookup's time-out.
LATEST_TRY = int(LONGEST_TIMEOUT_S * SECOND) + MINUTE // 2


@dataclass
class _Changes:
    """What has happened in this transaction that affects a probe."""

    moments: list[int] = field(default_factory=list)
    after: int = _NO_SEQ  # the probes after this sequence number must all be checked
    connections: set[int] = field(default_factory=set)
    actors: dict[tuple[str | None, str | None], int] = field(default_factory=dict)  # and since when


class Probes:
    """Knows when and where probes went, so that other events cost no query."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._moments: list[int] = []
        self._places: defaultdict[int, set[str]] = defaultdict(set)  # by minute
        self._changes = _Changes()
        for ts, host, address in session.rows("probes/moments"):
            self._remember(ts, host, address)

    def add(self, events: Sequence[ProbeEvent], classifier: Classifier) -> None:
        tries = [each for event in events for each in tries_of(event)]
        self._session.run("probes/add_tries", tried=table_of(tries, **_TRY_COLUMNS))
        classified = [
            (event.seq, _classification(classifier, event.run or "", event.target))
            for event in events
        ]
        rows = [
            (seq, classification.destination, classification.zone)
            for seq, classification in classified
        ]
        placed = table_of(rows, seq=NUMBER, destination=TEXT, zone=TEXT)
        self._session.run("probes/add_checks", placed=placed)
        for each in tries:
            self._remember(each.ts, each.host, each.dest_ip)
            self._changes.moments.append(each.ts)
        self._changes.after = min(self._changes.after, events[0].seq - 1)

    def use_policy(self, classifier: Classifier) -> None:
        if self._moments:
            targets = self._session.rows("probes/targets")
            rows = [
                (run, target, _classification(classifier, run, target).zone)
                for run, target in targets
            ]
            self._session.run(
                "probes/replace", placed=table_of(rows, run=TEXT, target=TEXT, zone=TEXT)
            )
            self._changes.moments += [self._moments[0], self._moments[-1]]
            self._changes.after = 0

    def note_reports(self, reports: Iterable[NetworkEvent]) -> None:
        for report in reports if self._places else ():
            places = self._places.get(report.opened // MINUTE)
            if places and (report.host in places or report.dest_ip in places):
                self._changes.moments.append(report.opened)
                self._changes.connections.add(report.connection)

    def note_activity(self, events: Sequence[Event]) -> None:
        """A start or an action affects the probes that come after it."""
        if self._moments and events:
            moments = [event.ts for event in events]
            first = bisect_left(self._moments, min(moments) - GRACE)
            last = bisect_right(self._moments, max(moments) + ACTION_MEMORY) - 1
            if first <= last:
                self._changes.moments += [self._moments[first], self._moments[last]]
                for event in events:
                    actor, since = (event.run, event.agent), event.ts - GRACE
                    self._changes.actors[actor] = min(since, self._changes.actors.get(actor, since))

    def settle(self) -> tuple[list[Claim], list[NetworkEvent]]:
        """Note which sensors saw the probes. Returns their claims, and the reports concerned."""
        changes, self._changes = self._changes, _Changes()
        if not changes.moments:
            return [], []
        first, last = min(changes.moments), max(changes.moments)

        def span(margin: int) -> dict[str, datetime]:
            return {"since": to_datetime(first - margin), "until": to_datetime(last + margin)}

        # Wide enough to hold every try of each probe that is checked again.
        wide = span(REACH + LATEST_TRY)
        sql = queries.sql("probes/fits")
        fits = self._session.ask(sql, reach=REACH, most_alike=MOST_ALIKE, **wide)
        self._session.run("probes/mark_seen", fits=fits, **span(REACH))
        if not (fits or changes.connections):
            return [], []
        noticed = table_of([(each,) for each in changes.connections], connection=NUMBER)
        acted = [(*actor, since) for actor, since in changes.actors.items()]
        actors = table_of(acted, run=TEXT, agent=TEXT, since=TIME)
        found = self._session.rows(
            "probes/claims", fits=fits, after=changes.after, noticed=noticed, actors=actors
        )
        claims = [Claim(*row) for row in found]
        claimed = table_of([(claim.connection,) for claim in claims], connection=NUMBER)
        rows = self._session.records(
            "probes/reports", claimed=claimed, noticed=noticed, **span(REACH)
        )
        return claims, [NetworkEvent(source="reprocess", **row) for row in rows]

    def _remember(self, ts: int, *places: str | None) -> None:
        insort(self._moments, ts)
        for minute in range((ts - REACH) // MINUTE, (ts + REACH) // MINUTE + 1):
            self._places[minute].update(filter(None, places))


def _classification(classifier: Classifier, run: str, target: str) -> Classification:
    place, _ = place_of(target)
    return classifier.place(run, place.name or place.address or target)


class Try(NamedTuple):
    probe: int
    number: int
    ts: int
    via: str
    observed: str
    host: str | None
    port: int | None
    dest_ip: str | None
    src_ip: str | None = None
    src_port: int | None = None
    is_bare: bool = False  # the event gave no tries, so its traffic cannot be identified


class _ReportedTry(msgspec.Struct):
    via: str
    ts: float
    observed: str
    dest_ip: str = ""
    src_ip: str = ""
    src_port: int | None = None


def place_of(target: str) -> tuple[hosts.Host, bool]:
    """The target's host, and whether the target is only a DNS lookup of it."""
    name = target.removeprefix("dns:")
    is_lookup = name != target and not name.isdigit()
    return hosts.parse_host(name if is_lookup else target), is_lookup


def tries_of(event: ProbeEvent) -> list[Try]:
    """They come from a sandbox, so what cannot be read counts as not given."""
    (name, address, port), is_lookup = place_of(event.target)
    try:
        reported = msgspec.json.decode(event.tries or "[]", type=list[_ReportedTry])
    except msgspec.MsgspecError:
        reported = []
    tries = [
        Try(
            event.seq, number, max(event.ts, round(each.ts * SECOND)), each.via, each.observed,
            name, port, address or hosts.canonical_address(each.dest_ip),
            hosts.canonical_address(each.src_ip),
            each.src_port if 0 < (each.src_port or 0) < 65_536 else None,
        )
        for number, each in enumerate(reported)
        if -SECOND <= each.ts * SECOND - event.ts <= LATEST_TRY
        and each.ts * SECOND <= event.received + MINUTE  # or it could be written in advance
    ]  # fmt: skip
    via = "dns" if is_lookup else "any"
    return tries or [
        Try(event.seq, 0, event.ts, via, event.observed, name, port, address, is_bare=True)
    ]
