"""Hold probes against the traffic that the sensors reported, whichever of the two comes first."""

from bisect import bisect_left, bisect_right, insort
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from runwatch import queries
from runwatch.events.model import Event, NetworkEvent, ProbeEvent
from runwatch.events.times import MINUTE, to_datetime
from runwatch.store.attribution import GRACE
from runwatch.store.classification import Classification, Classifier
from runwatch.store.probe_labels import ACTION_MEMORY, Claim
from runwatch.store.probe_tries import LATEST_TRY, place_of, tries_of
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


@dataclass
class _News:
    """What has happened in this transaction that bears on a probe."""

    moments: list[int] = field(default_factory=list)
    after: int = _NO_SEQ  # the probes after this sequence number are all to be judged
    connections: set[int] = field(default_factory=set)
    actors: dict[tuple[str | None, str | None], int] = field(default_factory=dict)  # and since when


class Probes:
    """Knows when and where probes went, so that other events cost no query."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._moments: list[int] = []
        self._places: defaultdict[int, set[str]] = defaultdict(set)  # by minute
        self._news = _News()
        for ts, host, address in session.rows("probes/moments"):
            self._remember(ts, host, address)

    def add(self, events: Sequence[ProbeEvent], judge: Classifier) -> None:
        tries = [each for event in events for each in tries_of(event)]
        self._session.run("probes/add_tries", tried=table_of(tries, **_TRY_COLUMNS))
        rulings = [(event.seq, _ruling(judge, event.run or "", event.target)) for event in events]
        rows = [(seq, ruling.destination, ruling.zone) for seq, ruling in rulings]
        placed = table_of(rows, seq=NUMBER, destination=TEXT, zone=TEXT)
        self._session.run("probes/add_checks", placed=placed)
        for each in tries:
            self._remember(each.ts, each.host, each.dest_ip)
            self._news.moments.append(each.ts)
        self._news.after = min(self._news.after, events[0].seq - 1)

    def use_policy(self, judge: Classifier) -> None:
        if self._moments:
            targets = self._session.rows("probes/targets")
            rows = [(run, target, _ruling(judge, run, target).zone) for run, target in targets]
            self._session.run(
                "probes/replace", placed=table_of(rows, run=TEXT, target=TEXT, zone=TEXT)
            )
            self._news.moments += [self._moments[0], self._moments[-1]]
            self._news.after = 0

    def notice_reports(self, reports: Iterable[NetworkEvent]) -> None:
        for report in reports if self._places else ():
            places = self._places.get(report.opened // MINUTE)
            if places and (report.host in places or report.dest_ip in places):
                self._news.moments.append(report.opened)
                self._news.connections.add(report.connection)

    def notice_deeds(self, events: Sequence[Event]) -> None:
        """A start or an action bears on the probes that come after it."""
        if self._moments and events:
            moments = [event.ts for event in events]
            first = bisect_left(self._moments, min(moments) - GRACE)
            last = bisect_right(self._moments, max(moments) + ACTION_MEMORY) - 1
            if first <= last:
                self._news.moments += [self._moments[first], self._moments[last]]
                for event in events:
                    actor, since = (event.run, event.agent), event.ts - GRACE
                    self._news.actors[actor] = min(since, self._news.actors.get(actor, since))

    def settle(self) -> tuple[list[Claim], list[NetworkEvent]]:
        """Note which sensors saw the probes. Returns their claims, and the reports at stake."""
        news, self._news = self._news, _News()
        if not news.moments:
            return [], []
        first, last = min(news.moments), max(news.moments)

        def span(margin: int) -> dict[str, datetime]:
            return {"since": to_datetime(first - margin), "until": to_datetime(last + margin)}

        # Wide enough to hold every try of each probe that is judged again.
        wide = span(REACH + LATEST_TRY)
        sql = queries.sql("probes/fits")
        fits = self._session.ask(sql, reach=REACH, most_alike=MOST_ALIKE, **wide)
        self._session.run("probes/witness", fits=fits, **span(REACH))
        if not (fits or news.connections):
            return [], []
        noticed = table_of([(each,) for each in news.connections], connection=NUMBER)
        acted = [(*actor, since) for actor, since in news.actors.items()]
        actors = table_of(acted, run=TEXT, agent=TEXT, since=TIME)
        found = self._session.rows(
            "probes/claims", fits=fits, after=news.after, noticed=noticed, actors=actors
        )
        claims = [Claim(*row) for row in found]
        claimed = table_of([(claim.connection,) for claim in claims], connection=NUMBER)
        rows = self._session.records(
            "probes/reports", claimed=claimed, noticed=noticed, **span(REACH)
        )
        return claims, [NetworkEvent(source="review", **row) for row in rows]

    def _remember(self, ts: int, *places: str | None) -> None:
        insort(self._moments, ts)
        for minute in range((ts - REACH) // MINUTE, (ts + REACH) // MINUTE + 1):
            self._places[minute].update(filter(None, places))


def _ruling(judge: Classifier, run: str, target: str) -> Classification:
    place, _ = place_of(target)
    return judge.place(run, place.name or place.address or target)
