"""The scorecard in words."""

from collections.abc import Iterator

from runwatch import words
from runwatch.rehearsal.incidents import FIRST_EVENT, Limit, limit_of
from runwatch.rehearsal.outcomes import Outcome
from runwatch.rehearsal.scorecard import MOST_WARNINGS, Line, Scorecard, is_noisy

INCIDENT_COLUMNS = ("incident", "rule", "result", "median", "worst", "limit")
ALARM_COLUMNS = ("false alarms", "severity", "count", "example")

_LONGEST_TITLE = 110


def heading(card: Scorecard) -> Iterator[str]:
    first, last = card.seeds[0], card.seeds[-1]
    seeds = f"seed {first}" if first == last else f"seeds {first} to {last}"
    yield f"Rehearsal of {card.policy}: {seeds}, {card.hours:g}-hour runs."
    yield "Every event is synthetic. This tests the rules and the policy, not your sensors."


def incident_rows(card: Scorecard) -> Iterator[tuple[str, ...]]:
    for line in card.incidents:
        name, limit = _named(line), line.within
        if line.not_tested == len(card.seeds):
            yield name, line.rule if line.step else "-", "not tested", "-", "-", "-"
            continue
        result = f"caught {line.caught}/{line.caught + line.late + line.missed}"
        result += f", {line.late} LATE" if line.late else ""
        result += f", {line.missed} MISSED" if line.missed else ""
        within = "first event" if limit == FIRST_EVENT else _delay(limit.amount, limit)
        yield (
            name,
            line.rule,
            result,
            _delay(line.median_delay, limit),
            _delay(line.worst_delay, limit),
            within,
        )


def alarm_rows(card: Scorecard) -> Iterator[tuple[str, ...]]:
    for each in card.false_alarms:
        example = f"seed {each.example_seed}: {words.shortened(each.example, _LONGEST_TITLE)}"
        yield each.rule, each.severity, f"{each.count:,}", example


def ordinary_summary(card: Scorecard) -> str:
    runs = card.ordinary_runs
    criticals = sum(run.count("critical") for run in runs)
    warnings = [run.count("warning") for run in runs]
    return (
        f"{words.counted(len(runs), 'ordinary run')} raised {words.counted(criticals, 'critical')} "
        f"and {words.counted(sum(warnings), 'warning')}, at most {max(warnings)} in one run. "
        f"The target is no critical and at most {MOST_WARNINGS} warnings a run."
    )


def findings(card: Scorecard) -> Iterator[str]:
    for outcome in card.outcomes:
        if outcome.result in ("late", "missed"):
            yield _failure(outcome)
    for run in filter(is_noisy, card.ordinary_runs):
        criticals = words.counted(run.count("critical"), "critical")
        warnings = words.counted(run.count("warning"), "warning")
        yield f"Noisy: seed {run.seed}, {run.run} raised {criticals} and {warnings}."
    yield from (f"Fault: {fault}" for fault in card.faults)
    untested = (each for each in card.outcomes if each.result == "not tested")
    yield from dict.fromkeys(f"Not tested: {_named(each)}: {each.note}." for each in untested)
    yield from card.notes


def verdict(card: Scorecard) -> str:
    if not card.passed:
        return "FAILED: the targets were not met."
    if untested := sum(1 for line in card.incidents if line.not_tested):
        return f"Passed in part: this policy left {words.counted(untested, 'line')} untested."
    return "Passed: every incident was caught in time, and the ordinary runs were quiet enough."


def _failure(outcome: Outcome) -> str:
    variant = f" ({outcome.variant})" if outcome.variant else ""
    why = outcome.note or f"it took {_delay(outcome.delay, limit_of(outcome.rule))}"
    return (
        f"{outcome.result.capitalize()}: seed {outcome.seed}, {_named(outcome)}{variant}, by "
        f"{outcome.agents[0]}, {words.span(outcome.start_s or 0)} into {outcome.runs[0]}: {why}."
    )


def _named(item: Line | Outcome) -> str:
    return f"{item.incident}: {item.step}" if item.step else item.incident


def _delay(amount: float | None, limit: Limit) -> str:
    if amount is None:
        return "-"
    if limit.unit != "seconds":
        return words.counted(round(amount), limit.unit.removesuffix("s"))
    return f"{amount:.0f} s" if amount < 100 else f"{round(amount / 60, 1):g} min"
