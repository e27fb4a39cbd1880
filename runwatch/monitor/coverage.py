"""What a run's sensors have not shown, and which rules therefore cannot fire for it."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from runwatch.alerts.rules import Need, Rule
from runwatch.consumers.formats.support.registry import all_formats
from runwatch.store.session import Row, Session

_COUNTS = (
    "reports", "with_agent", "from_service", "traffic", "sized", "named", "requests", "answered",
)  # fmt: skip

# For each thing that a rule may need: the count that shows it, and what its absence means.
_LACKS: dict[Need, tuple[str, str]] = {
    "actions": ("actions", "No action has been reported, so no connection has a known cause."),
    "traffic": (
        "traffic",
        "No sensor has shown a connection of this run. The hosts in its commands are checked, "
        "but bytes, and connections that programs make by themselves, are not seen.",
    ),
    "bytes": ("sized", "No sensor counts bytes sent, so egress is shown in connections."),
    "names": ("names", "No sensor gives host names, so an allowed name cannot match."),
    "dns-answers": ("answered", "No DNS answers are seen, so a bare address has no name."),
    "requests": ("requests", "No HTTP request is seen: only tunnels and plain connections."),
}
_NEED_TRAFFIC: tuple[Need, ...] = ("bytes", "names", "requests")


@dataclass(frozen=True)
class BlindSpot:
    says: str
    rules: tuple[str, ...] = ()  # that cannot fire


@dataclass(frozen=True)
class RunCoverage:
    run: str
    state: str
    sensors: list[str]
    reports: int
    without_agent: int
    blind_spots: list[BlindSpot]


@dataclass(frozen=True)
class Coverage:
    runs: list[RunCoverage]
    reports: int
    unattributed: int
    # By sensor: its reports, and how many of them belong to no run or service.
    sensors: dict[str, tuple[int, int]]


def coverage_of(session: Session, runs: Sequence[Row], rules: Sequence[Rule]) -> Coverage:
    by_run: defaultdict[str | None, list[Row]] = defaultdict(list)
    reports, stray = Counter[str](), Counter[str]()
    for row in session.records("panels/coverage"):
        by_run[row["run"]].append(row)
        reports[row["sensor"]] += row["reports"]
        stray[row["sensor"]] += row["reports"] - row["from_service"] if row["run"] is None else 0
    acting = {run for (run,) in session.rows("panels/acting_runs")}
    return Coverage(
        [_of_run(run, by_run[run["run"]], run["run"] in acting, rules) for run in runs],
        reports.total(),
        stray.total(),
        {sensor: (count, stray[sensor]) for sensor, count in reports.items()},
    )


def _of_run(run: Row, rows: list[Row], acts: bool, rules: Sequence[Rule]) -> RunCoverage:
    seen = {name: sum(row[name] for row in rows) for name in _COUNTS}
    seen |= {"actions": acts, "names": seen["named"] + seen["answered"]}
    return RunCoverage(
        run["run"],
        run["state"],
        list(dict.fromkeys(row["sensor"] for row in rows)),
        seen["reports"],
        seen["reports"] - seen["with_agent"],
        [*_lacking(seen, rules), *_by_nature(rows)],
    )


def _lacking(seen: dict[str, int], rules: Sequence[Rule]) -> Iterator[BlindSpot]:
    for need, (count, says) in _LACKS.items():
        if not seen[count] and (seen["traffic"] or need not in _NEED_TRAFFIC):
            implied = {need, *(_NEED_TRAFFIC if need == "traffic" else ())}
            yield BlindSpot(says, tuple(rule.name for rule in rules if implied & set(rule.needs)))


def _by_nature(rows: list[Row]) -> Iterator[BlindSpot]:
    for name in dict.fromkeys(row["format"] for row in rows):
        if (form := all_formats().get(name)) and form.cannot_see:
            yield BlindSpot(form.cannot_see)
