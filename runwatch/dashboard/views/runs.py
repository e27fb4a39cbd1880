"""Every run on one wall, worst first; or one run, with its agents and where its traffic goes."""

from collections import defaultdict
from datetime import timedelta

from runwatch import charts
from runwatch.dashboard import figures
from runwatch.dashboard.snapshot import STALLED_AFTER
from runwatch.dashboard.states import QUIET_AFTER
from runwatch.dashboard.views.heat import heat_of
from runwatch.dashboard.views.look import Content, Look, missing
from runwatch.stops.states import decisions_of
from runwatch.store.archived import absences
from runwatch.store.session import Row

CARDS = 48
TREND_POINTS = 48
PLACES = 12


def content(look: Look) -> Content:
    paging = look.page_of(CARDS) if look.view.run is None else {"rows": 1, "skip": 0}
    runs = look.read(
        "run_cards",
        active_since=look.now - STALLED_AFTER,
        quiet_since=look.now - QUIET_AFTER,
        **paging,
    )
    archived = {each.run for each in absences(look.session, (run["run"] for run in runs))}
    for run in runs:
        run["archived"] = run["run"] in archived
        entry = look.monitor.policy.for_run(run["run"])
        hours = max(timedelta(), (run["ended"] or look.now) - run["started"]) / timedelta(hours=1)
        run.update(boundary=entry.boundary if entry else None, hours=hours)
    if look.view.run is None:
        _add_trends(look, runs)
        return Content("runs", {"runs": runs, "paging": paging})
    return _one_run(look, runs[0]) if runs else missing(f"No event names run {look.view.run}.")


def _add_trends(look: Look, runs: list[Row]) -> None:
    """Each over its own run's part of the chosen time."""
    points: defaultdict[str, list[Row]] = defaultdict(list)
    names = [run["run"] for run in runs]
    for row in look.read(
        "run_trends", runs=names, points=TREND_POINTS, now=look.now, **look.bounds
    ):
        points[row["run"]].append(row)
    for run in runs:
        own = points[run["run"]]
        count = own[0]["points"] if own else 0
        for measure in ("bytes_out", "forbidden", "calls"):
            by_point = {row["point"]: row[measure] for row in own}
            run[measure] = [by_point.get(point) or 0 for point in range(count)]
        run["sized"] = any(row["sized"] for row in own)
        run["connected"] = any(row["connections"] for row in own)


def _one_run(look: Look, run: Row) -> Content:
    span, policy = look.span, look.monitor.policy
    sent = look.session.records("panels/egress", run=look.view.run, **vars(span))
    traces, unit, peak = figures.egress_bars(sent, span, look.view, look.mask)
    egress = charts.over_time(traces, *figures.edges(span), unit, peak, look.view.zone)
    heat = heat_of(look)
    decided = decisions_of(look.session, look.now, policy, run=look.view.run)
    context = {
        "run": run,
        "absent": absences(look.session, [run["run"]]),
        "heat": heat,
        "legend": figures.legend(egress.to_plotly_json()),
        "places": look.read("places_reached", agent=None, rows=PLACES),
        "decisions": decided,
    }
    overview = {"agents": heat.overview} if heat.overview else {}
    return Content("run", context, {"egress": egress, **overview})
