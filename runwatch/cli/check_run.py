"""The part of `runwatch check` that is about one run."""

from datetime import UTC, datetime
from pathlib import Path

from runwatch.boundaries.allowlist import needed_by
from runwatch.boundaries.assessment import Point
from runwatch.boundaries.readiness import launch_points
from runwatch.cli.options import CommandError
from runwatch.cli.output import say
from runwatch.cli.redaction import redactor_under
from runwatch.cli.remote import Remote, reached
from runwatch.policy.model import Policy

_MARKS = {"ok": "ok  ", "note": "note", "fail": "FAIL"}


def report_launch(run: str, policy: Policy | None, db: Path, url: str | None, well: bool) -> bool:
    """`well` is whether all that was checked before has passed."""
    points, mask = _points(run, policy, db, url), redactor_under(policy)
    for point in points:
        say(f"{_MARKS[point.grade]}  {point.topic}: {mask.masked(point.says)}")
    failed = [point.topic for point in points if point.grade == "fail"]
    failed = list(dict.fromkeys(failed if well else ["the checks above", *failed]))
    say(f"NO-GO for {run}: {', '.join(failed)}" if failed else f"GO for {run}")
    return not failed


def print_allowlist(run: str, policy: Policy | None, db: Path, url: str | None) -> None:
    with reached(db, url) as place:
        if isinstance(place, Remote):
            lines = place.get("boundary/allowlist", run=run)["lines"]
        else:
            with place.reading() as session:
                lines = needed_by(session, run)
    if lines is None:
        raise CommandError(f"no traffic of run {run} has been seen")
    for line in redactor_under(policy).throughout(lines):
        say(line)


def _points(run: str, policy: Policy | None, db: Path, url: str | None) -> list[Point]:
    absent = Point(
        "fail", "monitor", f"none is serving {db}; start `runwatch serve`, or give --url"
    )
    if not url and not db.exists():
        return [absent]
    with reached(db, url) as place:
        if not isinstance(place, Remote):
            with place.reading() as session:
                return [absent, *launch_points(session, policy or Policy(), run, datetime.now(UTC))]
        answer = place.get("boundary", run=run)
    points = [Point(**point) for point in answer["points"]]
    if policy and policy.fingerprint() != answer["policy"]:
        differs = f"this file's hash is {policy.fingerprint()}, and the monitor has another loaded"
        points.append(Point("fail", "policy", differs))
    return points
