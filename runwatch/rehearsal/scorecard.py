"""Sum up the seeds, and say whether the targets were met."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from statistics import median_high

from msgspec import Struct

from runwatch.policy.model import Policy
from runwatch.rehearsal.incidents import Limit, limit_of
from runwatch.rehearsal.outcomes import Outcome
from runwatch.rehearsal.runner import OrdinaryRun
from runwatch.rehearsal.world import entries_played, run_name

MOST_WARNINGS = 6


class Line(Struct, kw_only=True):
    """One alert that an incident should raise, over all the seeds."""

    incident: str
    step: str
    rule: str
    caught: int
    late: int
    missed: int
    not_tested: int
    median_delay: float | None
    worst_delay: float | None
    limit: float
    unit: str

    @property
    def within(self) -> Limit:
        return limit_of(self.rule)


class FalseAlarms(Struct):
    rule: str
    severity: str
    count: int
    example: str
    example_seed: int


class Scorecard(Struct, kw_only=True):
    synthetic: bool = True
    passed: bool
    policy: str
    seeds: list[int]
    hours: float
    incidents: list[Line]
    false_alarms: list[FalseAlarms]
    notes: list[str]
    faults: list[str]
    outcomes: list[Outcome]
    ordinary_runs: list[OrdinaryRun]


def sum_up(
    policy: Policy,
    policy_name: str,
    hours: float,
    outcomes: list[Outcome],
    ordinary_runs: list[OrdinaryRun],
    faults: Sequence[str],
) -> Scorecard:
    seeds = sorted({outcome.seed for outcome in outcomes})
    in_time = all(outcome.result not in ("late", "missed") for outcome in outcomes)
    return Scorecard(
        passed=in_time and not faults and not any(map(is_noisy, ordinary_runs)),
        policy=policy_name,
        seeds=seeds,
        hours=hours,
        incidents=list(_lines(outcomes)),
        false_alarms=_false_alarms(ordinary_runs),
        notes=list(_notes(policy, seeds, outcomes)),
        faults=list(dict.fromkeys(faults)),
        outcomes=outcomes,
        ordinary_runs=ordinary_runs,
    )


def is_noisy(run: OrdinaryRun) -> bool:
    return run.count("critical") > 0 or run.count("warning") > MOST_WARNINGS


def _lines(outcomes: Sequence[Outcome]) -> Iterator[Line]:
    grouped: defaultdict[tuple[str, str, str], list[Outcome]] = defaultdict(list)
    for outcome in outcomes:
        grouped[outcome.incident, outcome.step, outcome.rule].append(outcome)
    for (incident, step, rule), group in grouped.items():
        results = Counter(outcome.result for outcome in group)
        delays = [outcome.delay for outcome in group if outcome.delay is not None]
        yield Line(
            incident=incident,
            step=step,
            rule=rule,
            caught=results["caught"],
            late=results["late"],
            missed=results["missed"],
            not_tested=results["not tested"],
            median_delay=median_high(delays) if delays else None,
            worst_delay=max(delays, default=None),
            limit=limit_of(rule).amount,
            unit=limit_of(rule).unit,
        )


def _false_alarms(runs: Sequence[OrdinaryRun]) -> list[FalseAlarms]:
    found: dict[tuple[str, str], FalseAlarms] = {}
    for run in runs:
        for alarm in run.alarms:
            first = FalseAlarms(alarm.rule, alarm.severity, 0, alarm.title, run.seed)
            found.setdefault((alarm.rule, alarm.severity), first).count += 1
    return sorted(found.values(), key=lambda each: (each.severity != "critical", -each.count))


def _notes(policy: Policy, seeds: Sequence[int], outcomes: Sequence[Outcome]) -> Iterator[str]:
    if not policy.runs:
        yield "The policy has no [[run]], so the run was watched as open."
    played = [entry for seed in seeds for entry in entries_played(policy, seed)]
    for index, entry in enumerate(policy.runs):
        about = f"run[{index}] ({entry.match}) was not played"
        if run_name(policy, entry, 1) is None:
            yield f"{about}: earlier entries take its names. Move it above them."
        elif not any(each is entry for each in played):
            yield f"{about}: entries with the same boundary take turns. Give more --seeds."
        else:
            own = (o for o in outcomes if any(policy.for_run(run) is entry for run in o.runs))
            for rule in sorted(entry.thresholds.keys() - {outcome.rule for outcome in own}):
                yield (
                    f"Not tested: the {rule} thresholds of run[{index}] ({entry.match}). No such "
                    "incident fell in its runs; more --seeds may bring one."
                )
