"""Store a rule's sightings, fold its floods, and sum them up as alerts."""

import pyarrow as pa

from runwatch import queries
from runwatch.alerts.changes import Alert
from runwatch.alerts.inquiry import BEFORE_ALL, Answer
from runwatch.alerts.rules import Rule
from runwatch.store.session import Session


def take_in(session: Session, rule: Rule, answer: Answer) -> list[Alert]:
    """Within the caller's transaction. Returns the alerts that may have changed."""

    def ask(query: str, **more: object) -> pa.Table:
        return session.ask(queries.sql(f"alerts/{query}"), rule=rule.name, **more)

    if answer.sightings is None:
        keys = [ask("drop_sightings", since=answer.since)]
    else:
        keys = [
            ask("drop_stale_sightings", found=answer.sightings, since=answer.since),
            ask("add_sightings", found=answer.sightings),
        ]
    everything = answer.since == BEFORE_ALL
    if not (any(keys) or everything):
        return []
    moved = ask("refold", most=rule.flood_after)
    if moved:
        session.run("alerts/move_folds", rule=rule.name, moved=moved)
    summed = ask("sum_up", touched=pa.concat_tables(keys), moved=moved, everything=everything)
    return [Alert(**row) for row in summed.to_pylist()]
