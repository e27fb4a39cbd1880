"""Each boundary as a control: what is declared, what was observed, and how it was last tested."""

from runwatch.boundaries.allowlist import needed_by
from runwatch.boundaries.assessment import points_of
from runwatch.boundaries.record import records_of
from runwatch.dashboard.context import Content, Context, Page
from runwatch.store.archived import ArchivedError


def read(context: Context) -> Content:
    policy, run = context.monitor.policy, context.view.run
    entry = policy.for_run(run) if run else None
    shown = [
        (record, points_of(record, context.now, run))
        for record in records_of(context.session, policy, context.now)
        if run is None or record.entry is entry
    ]
    # What is in use comes first, and of that what is failing.
    shown.sort(
        key=lambda each: (
            not any(row["state"] == "running" for row in each[0].runs),
            not any(point.grade == "fail" for point in each[1]),
        )
    )
    running = (r["run"] for r in context.session.records("panels/runs") if r["state"] == "running")
    is_open = run and (entry is None or entry.boundary == "open")
    try:
        needed = needed_by(context.session, run) if run and is_open else None
    except ArchivedError as error:
        needed = [f"# Unknown, as {error}"]
    values = {
        "boundaries": shown,
        "fingerprint": policy.fingerprint(),
        "policy_error": context.monitor.policy_error,
        "undeclared": [name for name in ([run] if run else running) if not policy.for_run(name)],
        "needed": needed and "\n".join(needed),
    }
    return Content("pages/boundary", values)


PAGE = Page("Boundary", read, menu_position=4, by_time=False)
